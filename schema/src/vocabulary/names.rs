//! Closed sets of names, each spelled once for JSON, flags, pages and docs.

/// The most valid names that a message spells out.
const LISTED: usize = 48;

/// A name that is not in its set. The message offers the nearest one that is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown {kind} {given:?}\nhelp: the nearest is `{nearest}`; valid names are {valid}")]
pub struct UnknownName {
    kind: &'static str,
    given: String,
    nearest: String,
    valid: String,
}

impl UnknownName {
    /// Reports that `given` is not one of the `valid` names of this `kind`.
    pub fn new<'a>(
        kind: &'static str,
        given: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let valid: Vec<&str> = valid.into_iter().collect();
        let typed = given.to_lowercase();
        // Edit distance alone would answer `gelu` with `relu`, so a name that completes the typed
        // one comes first.
        let nearest = valid.iter().min_by_key(|name| {
            let name = name.to_lowercase();
            let likeness = strsim::normalized_damerau_levenshtein(&typed, &name);
            (!name.starts_with(&typed), (1000.0 * (1.0 - likeness)) as u32)
        });
        Self {
            kind,
            given: given.to_owned(),
            nearest: nearest.copied().unwrap_or_default().to_owned(),
            valid: match valid.split_at_checked(LISTED) {
                Some((first, rest)) if !rest.is_empty() => {
                    format!("{} and {} more", first.join(", "), rest.len())
                }
                _ => valid.join(", "),
            },
        }
    }
}

/// Defines an enum with one spelling and one meaning per variant. Further spellings after `|` are
/// accepted and never written.
macro_rules! vocabulary {
    (
        $(#[$meta:meta])*
        $name:ident($kind:literal) {
            $($(#[$mark:meta])* $variant:ident = $text:literal $(| $also:literal)*: $meaning:literal,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $(#[doc = $meaning] $(#[$mark])* $variant,)+
        }

        impl $name {
            /// Every value, in order.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The spelling in JSON and on the command line.
            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }

            /// What the value means, for pages and docs.
            pub const fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($text $(| $also)* => Ok(Self::$variant),)+
                    _ => Err($crate::UnknownName::new($kind, text, [$($text,)+])),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        serde_as_text!($name);

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "enum": [$($text),+] })
            }
        }
    };
}

/// Serialises a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

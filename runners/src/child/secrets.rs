//! Keeping secrets from children, and out of what children print. The ledger can forget nothing.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use parking_lot::RwLock;

/// Congruence's own variables, which no child gets.
const OURS: [&str; 3] = ["CONGRUENCE_TOKEN", "CONGRUENCE_WEBHOOK", "CONGRUENCE_KEY_FILE"];

/// A variable holds a secret if a word of its name is one of these, or ends in one of the next.
const WORDS: [&str; 8] = ["KEY", "PASS", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "DSN", "JWT"];
const ENDINGS: [&str; 10] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "APIKEY",
    "WEBHOOK",
];

/// Unless another word is one of these.
const HARMLESS: [&str; 3] = ["PUBLIC", "CACHE", "FILE"];

/// How well-known secrets begin, and the fewest characters that follow. A child may read one from a
/// file. The first two are Congruence's tokens and signing keys.
const PREFIXES: [(&str, usize); 9] = [
    ("cgr_", 43),
    ("PRIVATE+KEY+", 44),
    ("hf_", 34),
    ("ghp_", 36),
    ("ghs_", 36),
    ("github_pat_", 36),
    ("glpat-", 20),
    ("xoxb-", 20),
    ("sk-", 32),
];

/// A shorter value is more likely a setting, such as `false`.
const SHORTEST: usize = 6;

/// So many bytes in a row identify a secret, even where a child has cut or wrapped it.
const PIECE: usize = 12;

static SECRETS: LazyLock<RwLock<Secrets>> =
    LazyLock::new(|| RwLock::new(Secrets::among(std::env::vars_os())));

#[derive(Default)]
struct Secrets(Vec<Secret>);

struct Secret {
    /// The variable or the flag that gave it.
    name: String,
    value: String,
    is_ours: bool,
}

/// Treats a value that a flag gave as one of Congruence's own secrets.
pub fn keep_secret(flag: &str, value: &str) {
    SECRETS.write().add(flag, value, true);
}

/// The same for the password of a URL, if it has one.
pub fn keep_password_secret(flag: &str, url: &str) {
    passwords(url).for_each(|at| keep_secret(flag, &url[at]));
}

/// A child's message, without any secret or recognisable part of one.
pub fn redact(message: &str) -> String {
    SECRETS.read().redact(message)
}

/// A generator's output, without any whole secret. Nothing is guessed here, because a replacement
/// must never hide a difference between two outputs.
pub fn redact_output(output: Vec<u8>) -> Vec<u8> {
    SECRETS.read().redact_output(output)
}

/// Removes Congruence's own variables, and any other that holds a copy of one of its secrets.
pub(super) fn withhold_from(command: &mut Command) {
    let secrets = SECRETS.read();
    for (name, value) in std::env::vars_os() {
        let value = value.to_string_lossy();
        let is_copied = secrets.long().any(|it| it.is_ours && value.contains(&it.value));
        if is_copied || OURS.iter().any(|ours| name == *ours) {
            command.env_remove(name);
        }
    }
}

impl Secrets {
    fn among(variables: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let mut secrets = Self::default();
        for (name, value) in variables {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            // `SSH_AUTH_SOCK` and its kin say where a secret is, and tracebacks share their folders.
            let is_path = || value.starts_with('/') && Path::new(&*value).exists();
            if names_a_secret(&name) && !is_path() {
                secrets.add(&name, &value, OURS.contains(&&*name));
            }
            passwords(&value).for_each(|at| secrets.add(&name, &value[at], false));
        }
        secrets
    }

    fn add(&mut self, name: &str, value: &str, is_ours: bool) {
        let value = congruence_schema::without_bom(value).trim();
        if value.len() >= SHORTEST {
            self.0.push(Secret { name: name.to_owned(), value: value.to_owned(), is_ours });
            // One secret may hold another, and the environment has no fixed order.
            self.0.sort_by(|a, b| (b.value.len(), &a.name).cmp(&(a.value.len(), &b.name)));
        }
    }

    /// Those that no text holds by chance.
    fn long(&self) -> impl Iterator<Item = &Secret> {
        self.0.iter().filter(|it| it.value.len() >= PIECE)
    }

    fn redact(&self, text: &str) -> String {
        let (mut found, mut pieces) = (Vec::new(), HashMap::new());
        for Secret { name, value, .. } in &self.0 {
            found.extend(text.match_indices(value).map(|(at, _)| (at..at + value.len(), &**name)));
            pieces.extend(value.as_bytes().windows(PIECE).map(|piece| (piece, &**name)));
        }
        for (at, piece) in text.as_bytes().windows(PIECE).enumerate() {
            found.extend(pieces.get(piece).map(|&name| (at..at + PIECE, name)));
        }
        found.extend(passwords(text).map(|at| (at, "password")));
        let guessed = well_known(text).chain(labelled(text)).chain(private_keys(text));
        found.extend(guessed.map(|at| (at, "secret")));
        found.sort_by_key(|(at, _)| at.start);

        let (mut kept, mut done) = (String::new(), 0);
        for (at, name) in found {
            let start = text.floor_char_boundary(at.start);
            if start >= done {
                kept += &text[done..start];
                kept += &placeholder(name);
            }
            done = done.max(text.ceil_char_boundary(at.end));
        }
        kept + &text[done..]
    }

    fn redact_output(&self, output: Vec<u8>) -> Vec<u8> {
        let mut bytes = match String::from_utf8(output) {
            Ok(text) => {
                let hide =
                    |text: String, it: &Secret| text.replace(&it.value, &placeholder(&it.name));
                return self.long().fold(text, hide).into_bytes();
            }
            Err(binary) => binary.into_bytes(),
        };
        // An object file's offsets must stay right, so here a secret is overwritten in place.
        for Secret { name, value, .. } in self.long() {
            let (value, mut from) = (value.as_bytes(), 0);
            while let Some(at) = bytes[from..].windows(value.len()).position(|it| it == value) {
                let filler = name.bytes().chain(std::iter::repeat(b'*'));
                let secret = &mut bytes[from + at..][..value.len()];
                secret.iter_mut().zip(filler).for_each(|(byte, filler)| *byte = filler);
                from += at + value.len();
            }
        }
        bytes
    }
}

fn placeholder(name: &str) -> String {
    format!("[redacted {name}]")
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words = || name.split(|c: char| !c.is_ascii_alphabetic());
    words().any(|word| WORDS.contains(&word) || ENDINGS.iter().any(|end| word.ends_with(end)))
        && !words().any(|word| HARMLESS.contains(&word))
}

/// Where the URLs in a text have passwords. A long user's name with none is a token.
fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let start = at + separator.len();
        let ends_host = |c: char| c.is_whitespace() || "/?#\"'".contains(c);
        let (user, _) = text[start..].split(ends_host).next()?.rsplit_once('@')?;
        let skipped = user.find(':').map(|colon| colon + 1).or((user.len() >= 20).then_some(0))?;
        Some(start + skipped..start + user.len())
    })
}

fn well_known(text: &str) -> impl Iterator<Item = Range<usize>> {
    PREFIXES.into_iter().flat_map(move |(prefix, fewest)| {
        // A key is in base64. In anything else a slash more likely continues a path.
        let signs = if prefix.ends_with('+') { "_-+/=" } else { "_-" };
        let is_part = move |c: char| c.is_ascii_alphanumeric() || signs.contains(c);
        text.match_indices(prefix).filter_map(move |(at, _)| {
            let rest = text[at + prefix.len()..].split(|c| !is_part(c)).next()?;
            // An identifier such as `hf_attention_forward_...` has no capital.
            let is_random = rest.len() >= fewest && rest.contains(char::is_uppercase);
            let begins_word = !text[..at].ends_with(char::is_alphanumeric);
            (is_random && begins_word).then_some(at..at + prefix.len() + rest.len())
        })
    })
}

/// Where a text has a value after a secret's name, as in `MY_TOKEN=...`, `'--api-key', '...'` or
/// `Bearer ...`. A child may have it from a `.env` file, or from its own command line.
fn labelled(text: &str) -> impl Iterator<Item = Range<usize>> {
    let ends_word = |c: char| !(c.is_ascii_alphanumeric() || "_-".contains(c));
    text.match_indices(ends_word).filter_map(move |(at, _)| {
        let word = text[..at].rsplit(ends_word).next().filter(|word| !word.is_empty())?;
        let rest = text[at..].trim_start_matches([' ', '=', ':', ',', '\'', '"']);
        let start = text.len() - rest.len();
        // A compiler says `unexpected token: ...`, and a test `PASS: ...`.
        let is_variable =
            !word.contains(char::is_lowercase) && text[at..start].contains(['=', ':']);
        let is_vague = WORDS.iter().any(|it| it.eq_ignore_ascii_case(word.trim_matches('-')));
        let is_label = (is_variable || word.starts_with("--")) && !is_vague && names_a_secret(word);
        let value = (is_label || word == "Bearer")
            .then(|| rest.split(|c: char| c.is_whitespace() || "'\",".contains(c)).next())??;
        // A path, another flag, or what has been redacted already.
        let is_other = value.starts_with(['/', '-', '[']);
        (value.len() >= PIECE && !is_other).then_some(start..start + value.len())
    })
}

/// Where a text has the body of a private key in PEM form.
fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("-----BEGIN ").filter_map(|(at, begin)| {
        let (label, rest) = text[at + begin.len()..].split_once("-----")?;
        let start = text.len() - rest.len();
        label
            .ends_with("PRIVATE KEY")
            .then(|| start..start + rest.find("-----").unwrap_or(rest.len()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(variables: &[(&str, &str)]) -> Secrets {
        Secrets::among(variables.iter().map(|&(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn a_secret_is_found_by_its_variables_name_whole_or_in_part() {
        let secrets = among(&[
            ("AWS_SECRET_ACCESS_KEY", "0123456789abcdefghijklmnopqrstuv"),
            ("PGPASSWORD", "hünter2"),
            ("PIP_INDEX_URL", "https://me:opensesame@index.example/simple"),
        ]);
        for (text, expected) in [
            ("a 0123456789abcdefghijklmnopqrstuv b", "a [redacted AWS_SECRET_ACCESS_KEY] b"),
            ("'0123456789abcdef...'", "'[redacted AWS_SECRET_ACCESS_KEY]...'"),
            ("é hünter2é", "é [redacted PGPASSWORD]é"),
            ("login opensesame failed", "login [redacted PIP_INDEX_URL] failed"),
        ] {
            assert_eq!(secrets.redact(text), expected);
        }
    }

    #[test]
    fn a_secret_from_a_file_is_found_by_its_form() {
        let token = format!("cgr_{}", &"aB3-".repeat(11)[..43]);
        let key = format!("PRIVATE+KEY+congruence/00ff+1a2b3c4d+{}", "Ab+/".repeat(11));
        for (text, expected) in [
            (&*format!("read '{token}'"), "read '[redacted secret]'"),
            (&format!("{key}\nnext"), "[redacted secret]\nnext"),
            ("{'MY_TOKEN': 'abcdefghijkl', 'A': 1}", "{'MY_TOKEN': '[redacted secret]', 'A': 1}"),
            ("['--api-key', 'abcdefghijkl']", "['--api-key', '[redacted secret]']"),
            ("sent Bearer abcdefghijkl\n", "sent Bearer [redacted secret]\n"),
            ("GET http://me:p@ss@host/a@b", "GET http://me:[redacted password]@host/a@b"),
            (
                "-----BEGIN EC PRIVATE KEY-----\nMHc",
                "-----BEGIN EC PRIVATE KEY-----[redacted secret]",
            ),
        ] {
            assert_eq!(Secrets::default().redact(text), expected);
        }
    }

    #[test]
    fn settings_paths_and_identifiers_are_left_alone() {
        let secrets = among(&[
            ("TOKENIZERS_PARALLELISM", "disabled"),
            ("USE_AUTH", "false"),
            ("TRITON_CACHE_KEY", "matmul_tiled_128"),
            ("SSH_AUTH_SOCK", "/dev/null"),
            ("REMOTE", "ssh://someone@host/repo"),
        ]);
        let text = "disabled false matmul_tiled_128 /dev/null someone ssh://git@host \
                    hf_attention_forward_with_a_causal_mask_and_bias unexpected token: an_identifier \
                    PASS: test_matmul_f16 --pass loop-unroll-and-jam";
        assert_eq!(secrets.redact(text), text);
    }

    #[test]
    fn outputs_that_differ_in_their_secrets_still_differ() {
        let secrets = among(&[("A_TOKEN", "aaaabbbbcccc1"), ("B_TOKEN", "aaaabbbbcccc2")]);
        let redacted = |output: &[u8]| secrets.redact_output(output.to_vec());
        assert_eq!(redacted(b"// aaaabbbbcccc1"), b"// [redacted A_TOKEN]");
        assert_eq!(redacted(b"// aaaabbbbcccc3"), b"// aaaabbbbcccc3");
        assert_eq!(redacted(b"\xffaaaabbbbcccc2\0"), b"\xffB_TOKEN******\0");
    }

    proptest::proptest! {
        #[test]
        fn no_text_keeps_a_secret(before in "[é:/@ a-c-]{0,20}", after in "[é:/@ a-c-]{0,20}") {
            let secret = "ééé://a:b@ééééé";
            let redacted = among(&[("MY_TOKEN", secret)]).redact(&format!("{before}{secret}{after}"));
            assert!(!redacted.contains(secret), "{redacted}");
        }
    }
}

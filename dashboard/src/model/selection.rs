//! Which cells a page shows and in what order, as its URL says.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use congruence_numerics::Op;
use congruence_schema::{Fields, Filter, Group, Member, Outcome, UnknownName};

use crate::model::sort::Sort;

/// The most characters of a search, and the most parameters of a URL.
pub(crate) const MAX_SEARCH: usize = 200;
const MAX_PARAMETERS: usize = 100;

/// The parameters that choose cells, beside those of [`Filter`].
const CHOOSERS: [&str; 5] = ["q", "domain", "open", "changed", "verdict"];

/// The parameters that only arrange a page.
const ARRANGERS: [&str; 4] = ["sort", "page", "view", "theme"];

/// The domain of every op that is not in the catalogue.
const OWN: &str = "user";

static DOMAINS: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| Op::all().iter().map(|op| (op.as_str(), op.domain())).collect());

pub(crate) fn domain_of(op: &str) -> &'static str {
    DOMAINS.get(op).copied().unwrap_or(OWN)
}

/// What is wrong with a URL's parameters.
pub(crate) struct BadQuery(pub String);

impl From<UnknownName> for BadQuery {
    fn from(unknown: UnknownName) -> Self {
        Self(unknown.to_string())
    }
}

#[derive(Default)]
pub(crate) struct Selection {
    filters: Vec<Filter>,
    /// Those that tell the cells of one group apart.
    case_filters: Vec<Filter>,
    domains: Vec<&'static str>,
    pub search: String,
    /// Its words, in lower case.
    words: Vec<String>,
    /// Only cells that ran and are not green, or that have just been lost.
    pub open: bool,
    /// Only cells that are broken, or differ from last night's.
    pub changed: bool,
    pub sort: Sort,
    /// From 0.
    pub page: usize,
    /// Whether the table joins the two axes by op.
    pub by_op: bool,
    /// Parameters that mean nothing here. They hide no cell, so a page names them and goes on.
    pub ignored: Vec<UnknownName>,
    /// The rest of the query, as it is written into links.
    pairs: Vec<(String, String)>,
}

impl Selection {
    /// A name is checked against those that `cells` have.
    pub fn parse<'a, T: Fields + 'a>(
        query: &[(String, String)],
        cells: impl IntoIterator<Item = &'a T> + Clone,
    ) -> Result<Self, BadQuery> {
        if query.len() > MAX_PARAMETERS {
            return Err(BadQuery(format!("a URL may have {MAX_PARAMETERS} parameters")));
        }
        let mut chosen = Self::default();
        // A form sends its blank fields too.
        for (name, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
            let (mut name, mut value) = (name.as_str(), value.clone());
            match name {
                "q" if value.chars().count() > MAX_SEARCH => {
                    let why = format!("a search may have {MAX_SEARCH} characters");
                    return Err(BadQuery(why));
                }
                "q" => {
                    chosen.words = value.split_whitespace().map(str::to_lowercase).collect();
                    chosen.search = value.clone();
                }
                "domain" => {
                    let known = BTreeSet::from_iter(DOMAINS.values().copied().chain([OWN]));
                    let unknown = || UnknownName::new("domain", &value, known.iter().copied());
                    chosen.domains.push(known.get(value.as_str()).ok_or_else(unknown)?);
                }
                "open" => chosen.open = switch(&value)?,
                "changed" => chosen.changed = switch(&value)?,
                "sort" => chosen.sort = value.parse()?,
                "page" => chosen.page = count(name, &value, usize::MAX)?.saturating_sub(1),
                "view" => chosen.by_op = one_of("view", &value, &["kernels", "ops"])? == 1,
                "theme" => {}
                _ if is_chooser(name) => {
                    name = if name == "verdict" { "outcome" } else { name };
                    let filter = Filter::parse(name, &value, cells.clone(), Op::names())?;
                    value = filter.value().to_owned();
                    chosen.add(filter);
                }
                _ => {
                    let known = choosers().chain(ARRANGERS);
                    chosen.ignored.push(UnknownName::new("parameter", name, known));
                    continue;
                }
            }
            chosen.pairs.push((name.to_owned(), value));
        }
        Ok(chosen)
    }

    /// Narrows it by one more filter.
    pub(crate) fn add(&mut self, filter: Filter) {
        if filter.splits_groups() { &mut self.case_filters } else { &mut self.filters }
            .push(filter);
    }

    /// Whether it leaves any cell out.
    pub(crate) fn narrows(&self) -> bool {
        !self.filters.is_empty()
            || !self.domains.is_empty()
            || self.splits_groups()
            || self.open
            || self.changed
    }

    /// Whether it may admit only some cells of a group.
    pub(crate) fn splits_groups(&self) -> bool {
        !self.case_filters.is_empty() || !self.words.is_empty()
    }

    /// Whether it admits all of a group's cells, or if it splits groups, whether it may admit any.
    pub(crate) fn may_admit(&self, group: &Group) -> bool {
        let (state, has_domain) = (group.state, |op| self.domains.contains(&domain_of(op)));
        Filter::all_admit(&self.filters, group)
            && (self.domains.is_empty() || group.kind.op.as_deref().is_some_and(has_domain))
            && (!self.open || state.outcome > Outcome::Identical || state.is_broken())
            && (!self.changed || state.change().is_some())
    }

    pub(crate) fn admits(&self, member: &Member) -> bool {
        let is_found = || {
            let text = searched(member);
            self.words.iter().all(|word| text.contains(word) || is_id(member, word))
        };
        self.may_admit(&member.group)
            && Filter::all_admit(&self.case_filters, member)
            && (self.words.is_empty() || is_found())
    }

    /// Every parameter that was given, in order.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The first value that was given for a parameter.
    pub(crate) fn first(&self, name: &str) -> Option<&str> {
        self.pairs().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    /// The parameters that choose cells.
    pub(crate) fn choices(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs().filter(|(name, _)| is_chooser(name))
    }

    /// A link to the same page with one parameter set, from its first rows.
    pub(crate) fn with(&self, name: &str, value: &str) -> String {
        let kept = self.pairs().filter(|(other, _)| ![name, "page"].contains(other));
        link("", kept.chain([(name, value)]))
    }

    /// The same, with one value of one parameter left out.
    pub(crate) fn without(&self, pair: (&str, &str)) -> String {
        link("", self.pairs().filter(|&other| other != pair && other.0 != "page"))
    }
}

/// The parameters of a query that are not among those that a page takes.
pub(crate) fn unknown_among(query: &[(String, String)], taken: &[&str]) -> Vec<UnknownName> {
    let taken = || taken.iter().copied().chain(["theme"]);
    let unknown = query.iter().filter(|(name, _)| taken().all(|it| it != name));
    let unknown = unknown.map(|(name, _)| UnknownName::new("parameter", name, taken()));
    unknown.take(MAX_PARAMETERS).collect()
}

/// A path with a query.
pub(crate) fn link<'a>(path: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!("{path}?{query}")
}

/// The names of all the parameters that choose cells.
pub(crate) fn choosers() -> impl Iterator<Item = &'static str> {
    Filter::fields().chain(CHOOSERS)
}

pub(crate) fn is_chooser(name: &str) -> bool {
    choosers().any(|it| it == name)
}

pub(crate) fn count(name: &str, value: &str, most: usize) -> Result<usize, BadQuery> {
    match value.parse() {
        Ok(count) if count <= most => Ok(count),
        Ok(_) => Err(BadQuery(format!("{name} must be at most {most}"))),
        Err(_) => Err(BadQuery(format!("{name} must be a whole number, not {value:?}"))),
    }
}

fn one_of(kind: &'static str, value: &str, valid: &[&str]) -> Result<usize, BadQuery> {
    let unknown = || UnknownName::new(kind, value, valid.iter().copied()).into();
    valid.iter().position(|it| *it == value).ok_or_else(unknown)
}

fn switch(value: &str) -> Result<bool, BadQuery> {
    Ok(one_of("switch", value, &["1", "true", "on", "0", "false", "off"])? < 3)
}

/// Six digits are enough for an id on the command line too.
fn is_id(member: &Member, word: &str) -> bool {
    word.len() >= 6
        && word.bytes().all(|it| it.is_ascii_hexdigit())
        && [member.group.lead.id, member.case.key].iter().any(|id| id.to_string().starts_with(word))
}

/// What a search looks through, in lower case.
fn searched(Member { group, case }: &Member) -> String {
    let Group { kind, place, state, .. } = group;
    let mut words =
        vec![&*kind.kernel, &kind.status, state.outcome.as_str(), &place.collector, &case.words];
    words.push(kind.backend.map_or("migration", |it| it.as_str()));
    let named =
        [&kind.op, &kind.generator, &kind.oracle, &kind.claim_source, &place.device, &case.shape];
    words.extend(named.into_iter().filter_map(Option::as_deref));
    words.extend(kind.variant.map(|it| it.as_str()));
    words.extend(case.dtype.map(|it| it.as_str()));
    words.extend(case.suite.map(|it| it.as_str()));
    words.join(" ").to_lowercase()
}

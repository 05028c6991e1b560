//! The current cells as groups, for a reader that follows the ledger. It holds no cell, and each
//! reading takes from the ledger only the sections that an entry, a waiver or the time has changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use congruence_schema::{Apart, Breaks, Group, Id, Member, Merger, Overview, RecordedCell};
use sqlx::{Row, SqliteConnection};

use crate::log::rollup::pack::Interner;
use crate::log::rollup::section::unpack_latest;
use crate::log::rollup::{Rollup, is_rolled_up};
use crate::store::rows::{self, fixed, with_ids};
use crate::store::{Codec, Problem, ROWS};
use crate::{Error, Ledger, Standing};

/// The roll-ups at one moment.
#[derive(Debug, derive_more::Deref)]
pub struct Rollups {
    #[deref]
    standing: Standing,
    /// All the current cells.
    pub overview: Arc<Overview>,
    /// What is known of the ledger's runs.
    pub breaks: Breaks,
    hosts: BTreeMap<Arc<str>, Arc<Host>>,
    /// The groups of all the sections that have each name, merged by kind.
    merged: BTreeMap<Arc<str>, Arc<[Group]>>,
    interner: Arc<Mutex<Interner>>,
}

#[derive(Debug, Clone, Default)]
struct Host {
    /// By name.
    sections: BTreeMap<Arc<str>, SectionGroups>,
    /// All their groups, merged by place.
    totals: Vec<Group>,
}

/// The groups of one section: a collector's cells of one op, or all its claims.
#[derive(Debug, Clone)]
pub struct SectionGroups {
    /// What [`Ledger::members`] takes.
    pub id: Id,
    /// Each has one kind, one place and one state.
    pub groups: Arc<[Group]>,
}

impl Ledger {
    /// As of now, going on from the `last` reading. The ledger must have been opened for writing.
    pub async fn rollups(&self, last: Option<&Rollups>) -> Result<Rollups, Error> {
        // The runs are read first, so that none is shown as finished without its cells.
        let standing = self.standing(last.map(|it| &it.standing)).await?;
        self.guarded(async {
            let db = &mut *self.pool.begin().await?;
            if !is_rolled_up(db).await? {
                return Err(Problem::BadRollup("it is missing".to_owned()));
            }
            let changed = sqlx::query("SELECT id FROM sections WHERE changed >= ?");
            let changed = changed.bind(last.map_or(0, |it| it.size as i64)).fetch_all(&mut *db);
            let changed = changed.await?.into_iter().map(|row| rows::id(&self.codec, &row));
            let mut changed: BTreeSet<Id> = changed.collect::<Result<_, _>>()?;
            changed.extend(last.iter().flat_map(|it| it.outdated_by(&standing)));

            let (overview, hosts, merged, interner) = last.map_or_else(Default::default, |it| {
                (it.overview.clone(), it.hosts.clone(), it.merged.clone(), it.interner.clone())
            });
            let breaks = Rollup::stored(db).await?.breaks;
            let mut rollups = Rollups { standing, overview, breaks, hosts, merged, interner };
            if !changed.is_empty() {
                rollups.read(db, &self.codec, changed).await?;
            }
            Ok(rollups)
        })
        .await
    }

    /// The current cells of these sections, as the ledger now has them, in no order.
    pub async fn members(
        &self,
        standing: &Standing,
        sections: &[Id],
    ) -> Result<Vec<Member>, Error> {
        let read = async {
            standing.members(&mut *self.pool.acquire().await?, &self.codec, sections).await
        };
        self.guarded(read).await
    }

    /// One collector's current cells, in the order in which they were appended.
    pub async fn current_of(&self, collector: &str) -> Result<Vec<RecordedCell>, Error> {
        if !self.is_rolled_up().await? {
            let mut cells = self.snapshot().await?.cells;
            cells.retain(|it| it.cell.collector == collector);
            return Ok(cells);
        }
        let query = sqlx::query("SELECT id FROM sections WHERE collector = ? AND cells > 0");
        let sections = self.select(query.bind(collector), rows::id).await?;
        let members = async { shown(&mut *self.pool.acquire().await?, &sections).await };
        let mut places =
            Vec::from_iter(self.guarded(members).await?.iter().map(|it| it.group.first));
        places.sort_unstable();
        self.cells_at(&places).await
    }

    /// The cells at these places in the ledger, in the same order.
    pub async fn cells_at(&self, places: &[i64]) -> Result<Vec<RecordedCell>, Error> {
        let read =
            async { rows::cells_at(&mut *self.pool.acquire().await?, &self.codec, places).await };
        self.guarded(read).await
    }

    pub(crate) async fn is_rolled_up(&self) -> Result<bool, Error> {
        self.guarded(async { is_rolled_up(&mut *self.pool.acquire().await?).await }).await
    }
}

/// The current cells of these sections.
pub(crate) async fn shown(
    db: &mut SqliteConnection,
    sections: &[Id],
) -> Result<Vec<Member>, Problem> {
    let (ids, mut interner) = (sections.iter().copied().collect(), Interner::default());
    let mut members = Vec::new();
    for row in with_ids(db, "SELECT id, members FROM sections", ids).await? {
        let latest = unpack_latest(row.try_get("members")?, &mut interner)?;
        members.extend(latest.filter(|it| it.is_shown).map(|it| it.member));
    }
    Ok(members)
}

impl Standing {
    /// The current cells of these sections, with what depends on the time.
    async fn members(
        &self,
        db: &mut SqliteConnection,
        codec: &Codec,
        sections: &[Id],
    ) -> Result<Vec<Member>, Problem> {
        let mut members = shown(db, sections).await?;
        for Member { group, case } in &mut members {
            group.state.age = self.age(&group.place.collector, group.is_claimed(), group.oldest);
            group.state.waived = match self.waiver_of(case.key) {
                Some(waiver) if waiver.cell != Some(group.lead.id) => {
                    rows::cells_at(db, codec, &[group.first])
                        .await?
                        .iter()
                        .all(|it| self.covers(it))
                }
                _ => self.waived.contains_key(&group.lead.id),
            };
        }
        Ok(members)
    }
}

impl Rollups {
    /// Every section that has a current cell.
    pub fn sections(&self) -> impl Iterator<Item = &SectionGroups> + Clone {
        self.hosts.values().flat_map(|host| host.sections.values())
    }

    /// Those of one collector.
    pub fn sections_of(&self, collector: &str) -> impl Iterator<Item = &SectionGroups> {
        self.hosts.get(collector).into_iter().flat_map(|host| host.sections.values())
    }

    /// The groups of the cells that were measured of an op or an unmapped kernel, on every host.
    pub(crate) fn measured<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Group> {
        let sections = self.hosts.values().filter_map(move |host| host.sections.get(name));
        sections.flat_map(|it| &*it.groups).filter(|it| !it.is_claimed())
    }

    /// The sections with a cell that has since changed its age, or gained or lost a waiver.
    fn outdated_by(&self, now: &Standing) -> Vec<Id> {
        let has_aged = |group: &Group| now.age_of(group) != Some(group.state.age);
        let hosts = self.hosts.values().filter(|host| host.totals.iter().any(has_aged));
        let sections = hosts.flat_map(|host| host.sections.values());
        let mut all =
            Vec::from_iter(sections.filter(|it| it.groups.iter().any(has_aged)).map(|it| it.id));
        for (one, other) in [(&self.waived, &now.waived), (&now.waived, &self.waived)] {
            all.extend(one.iter().filter(|(cell, _)| !other.contains_key(cell)).map(|(_, id)| id));
        }
        all
    }

    async fn read(
        &mut self,
        db: &mut SqliteConnection,
        codec: &Codec,
        ids: BTreeSet<Id>,
    ) -> Result<(), Problem> {
        let with_waivers: HashSet<Id> = self.waived.values().copied().collect();
        let (mut hosts, mut names) = (BTreeSet::new(), BTreeSet::new());
        for ids in Vec::from_iter(ids).chunks(ROWS) {
            let select = "SELECT id, collector, name, groups FROM sections";
            for row in with_ids(db, select, ids.iter().copied().collect()).await? {
                let id = Id(fixed(row.try_get("id")?)?);
                let whole =
                    self.aged(row.try_get("groups")?)?.filter(|_| !with_waivers.contains(&id));
                let groups = match whole {
                    Some(groups) => groups,
                    None => {
                        let members = self.standing.members(db, codec, &[id]).await?;
                        Merger::all(Apart::Both, members.iter().map(|it| &it.group))
                    }
                };
                let (collector, name) =
                    (once(&mut hosts, row.try_get(1)?), once(&mut names, row.try_get(2)?));
                let sections =
                    &mut Arc::make_mut(self.hosts.entry(collector).or_default()).sections;
                match groups.is_empty() {
                    true => sections.remove(&name),
                    false => sections.insert(name, SectionGroups { id, groups: groups.into() }),
                };
            }
        }
        for collector in hosts {
            let host = Arc::make_mut(self.hosts.entry(collector).or_default());
            host.totals =
                Merger::all(Apart::Places, host.sections.values().flat_map(|it| &*it.groups));
        }
        self.hosts.retain(|_, host| !host.sections.is_empty());
        for name in names {
            let sections = self.hosts.values().filter_map(|host| host.sections.get(&name));
            let merged = Merger::all(Apart::Kinds, sections.flat_map(|it| &*it.groups));
            self.merged.insert(name, merged.into());
        }
        self.merged.retain(|_, groups| !groups.is_empty());
        self.overview = Arc::new(Overview {
            by_op: self.merged.values().flat_map(|it| it.iter().cloned()).collect(),
            by_host: self.hosts.values().flat_map(|it| it.totals.iter().cloned()).collect(),
        });
        self.interner.lock().unwrap_or_else(PoisonError::into_inner).prune();
        Ok(())
    }

    /// A section's stored groups with their ages, unless one has cells of several ages.
    fn aged(&self, bytes: &[u8]) -> Result<Option<Vec<Group>>, Problem> {
        let groups = self.interner.lock().unwrap_or_else(PoisonError::into_inner).unpack(bytes)?;
        let aged = |(mut group, ()): (Group, ())| {
            group.state.age = self.age_of(&group)?;
            Some(group)
        };
        Ok(groups.into_iter().map(aged).collect())
    }
}

/// The set's own copy of a name.
fn once(names: &mut BTreeSet<Arc<str>>, name: &str) -> Arc<str> {
    names.get(name).cloned().unwrap_or_else(|| {
        let new: Arc<str> = name.into();
        names.insert(new.clone());
        new
    })
}

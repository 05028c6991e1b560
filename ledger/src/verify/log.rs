//! The checks on a log's entries, wherever they were read from.

use std::collections::{HashMap, HashSet};

use congruence_schema::{Entry, Hash, Id, Summary};

use super::{Trust, Verified, VerifyError};
use crate::log::Manifest;
use crate::log::replay::Replay;
use crate::store::{Frontier, Head, Leaf, head};
use crate::{Checkpoint, PublicKey};

/// Is given the entries in order: all of them, or those of a filtered export.
pub(super) struct Audit<'a> {
    pub replay: Replay,
    /// The tree of the entries that it was given.
    pub tree: Frontier,
    head: Option<&'a Head>,
    since: Option<&'a Checkpoint>,
    /// That tree's root when it was as large as `since`.
    root_then: Option<Hash>,
    /// What the collector of each open run signed in its last push.
    promised: HashMap<Id, HashSet<Hash>>,
    report: Verified,
}

impl<'a> Audit<'a> {
    pub(super) fn new(head: Option<&'a Head>, trust: &'a Trust) -> Result<Self, VerifyError> {
        let (tree, since) = (Frontier::default(), trust.since.as_ref());
        Ok(Self {
            report: trust.check_signer(head.map(|head| &head.signer))?,
            root_then: since.filter(|since| since.size == 0).map(|_| tree.root()),
            replay: Replay::default(),
            promised: HashMap::new(),
            tree,
            head,
            since,
        })
    }

    /// Grows the tree, and returns the hashes that this completes.
    pub(super) fn grow(&mut self, leaf: Hash) -> Vec<(u64, Hash)> {
        let made = self.tree.push(leaf);
        if self.since.is_some_and(|since| since.size == self.tree.size) {
            self.root_then = Some(self.tree.root());
        }
        made
    }

    pub(super) fn read(&mut self, leaf: &Leaf) -> Result<Entry, VerifyError> {
        let bad = |how: String| VerifyError::at(leaf.seq as u64, how);
        match (self.head, head::was_written_signed(&leaf.bytes)) {
            (None, true) => return Err(head::stripped(leaf.seq).into()),
            (Some(_), false) => self.report.signed_later += 1,
            _ => {}
        }
        let entry = leaf.entry()?;
        let run = entry.run(leaf.hash.id());
        if run.and_then(|run| self.promised.get(&run)).is_some_and(|it| !it.contains(&leaf.hash)) {
            return Err(bad("is of a pushed run, and its collector did not sign it".to_owned()));
        }
        match &entry {
            Entry::Received(delivery) => {
                let manifest = Manifest::signed(&delivery.note, &delivery.signer).map_err(bad)?;
                if manifest.run != delivery.run {
                    return Err(bad("has the note of another run".to_owned()));
                }
                self.promised.insert(manifest.run, manifest.leaves.into_iter().collect());
            }
            Entry::RunClosed(closing) => drop(self.promised.remove(&closing.run)),
            Entry::SignerChanged(change) => self.report.signer_changes.push(change.clone()),
            _ => {}
        }
        self.replay.add(leaf, &entry)?;
        Ok(entry)
    }

    /// Checks that the entries were those of the checkpoint: all, and no others.
    pub(super) fn check_whole(&self) -> Result<(), VerifyError> {
        match self.head.map(|head| &head.checkpoint) {
            Some(signed) if signed.size != self.tree.size => {
                Err(head::miscounted(self.tree.size, signed.size).into())
            }
            Some(signed) if signed.root != self.tree.root() => {
                Err(VerifyError::failed("its entries do not give the root that was signed"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn finish(self, kind: &'static str) -> Result<Verified, VerifyError> {
        if let Some(since) = self.since {
            self.check_since(since)?;
        }
        let (cells, signed) = (self.replay.cells(), self.head.map(|head| &head.checkpoint));
        Ok(Verified {
            kind,
            entries: self.tree.size,
            size: signed.map_or(self.tree.size, |signed| signed.size),
            root: signed.map(|signed| signed.root),
            since: self.since.map(|since| since.size),
            summary: Some(Summary::of(&cells)),
            cells,
            ..self.report
        })
    }

    fn check_since(&self, since: &Checkpoint) -> Result<(), VerifyError> {
        let fail = |why: String| Err(VerifyError::failed(why));
        let Some(Head { checkpoint: now, signer }) = self.head else {
            return fail("it is not signed, and the earlier checkpoint is".to_owned());
        };
        let earlier = self.report.signer_changes.iter().filter_map(|it| it.previous.parse().ok());
        let mut signers = earlier.chain([signer.clone()]);
        let (size, then) = (now.size, since.size);
        let root_then = if size == then { Some(now.root) } else { self.root_then };
        let (theirs, ours) = (&since.origin, &now.origin);
        if theirs != ours {
            fail(format!("the earlier checkpoint is of {theirs}, and this is {ours}"))
        } else if size < then {
            fail(format!("it was rolled back: it has {size} entries, and once had {then}"))
        } else if size != then && self.tree.size != size {
            Err(VerifyError::Unchecked(
                "a filtered export cannot show that it extends an earlier checkpoint\nhelp: check a \
                 whole export with --since, giving it this one's `checkpoint` too"
                    .to_owned(),
            ))
        } else if !signers.any(|key: PublicKey| key.open(&since.note).is_ok()) {
            fail("the earlier checkpoint is not signed by its key, or by one that it had".into())
        } else if root_then != Some(since.root) {
            fail(format!("it was rewritten: its first {then} entries are not the earlier ones"))
        } else {
            Ok(())
        }
    }
}

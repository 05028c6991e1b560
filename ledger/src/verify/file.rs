//! Verifying an export or a receipt, with no ledger at hand.

use std::fs::File;

use congruence_schema::{Entry, FORMAT_VERSION, Hash, Id, RecordedCell, Summary};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::error::Category;
use serde_json::{Value, json};

use super::log::Audit;
use super::stream::{self, Items};
use super::{Trust, Verified, VerifyError};
use crate::Receipt;
use crate::export::{AUDIT, Document, Evidence, Selected};
use crate::store::json::first_untrue;
use crate::store::{Head, Leaf, tree};

/// Everything but the two long lists.
type Header = Document<Value, Value, Value, IgnoredAny, IgnoredAny>;

/// Checks an audit export or a receipt. It reads the file several times, and holds little of it.
pub fn verify_file(file: &File, trust: &Trust) -> Result<Verified, VerifyError> {
    #[derive(Deserialize)]
    struct Kind {
        format: Option<Value>,
        format_version: Option<u64>,
    }
    let unchecked = |why: String| VerifyError::Unchecked(why);
    let unreadable = |error: serde_json::Error| match error.classify() {
        Category::Eof => format!("it is empty or cut short: {error}"),
        Category::Data => format!("it is neither an audit export nor a receipt: {error}"),
        _ => format!("it is not JSON in UTF-8: {error}\nhelp: a ledger is named with --ledger"),
    };
    let kind: Kind = read(file).map_err(unreadable).map_err(unchecked)?;
    let malformed = |error| VerifyError::failed(format!("it is not laid out as it was: {error}"));
    match (kind.format.as_ref().and_then(Value::as_str), kind.format_version) {
        (Some(AUDIT), Some(newer)) if newer > FORMAT_VERSION.into() => Err(unchecked(format!(
            "it has format {newer}, and this version reads up to {FORMAT_VERSION}\nhelp: upgrade \
             Congruence"
        ))),
        (Some(AUDIT), _) => verify_export(file, &read(file).map_err(malformed)?, trust),
        (Some(Receipt::FORMAT), _) if trust.since.is_some() => {
            Err(unchecked("it is a receipt, and only a log extends a checkpoint".to_owned()))
        }
        (Some(Receipt::FORMAT), _) => {
            let receipt: Receipt = read(file).map_err(malformed)?;
            let signer = receipt.check().map_err(VerifyError::failed)?;
            let agrees = receipt.receipt["agrees"].as_bool();
            Ok(Verified { kind: "receipt", agrees, ..trust.check_signer(Some(&signer))? })
        }
        _ => Err(unchecked(
            "it is neither an audit export nor a receipt\nhelp: `congruence export` writes an audit \
             export; its other formats are not signed"
                .to_owned(),
        )),
    }
}

fn read<T: DeserializeOwned>(file: &File) -> serde_json::Result<T> {
    serde_json::from_reader(stream::reader(file).map_err(serde_json::Error::io)?)
}

fn verify_export(file: &File, header: &Header, trust: &Trust) -> Result<Verified, VerifyError> {
    let head = match (&header.checkpoint, &header.public_key) {
        (Some(note), Some(key)) => Some(Head::open(note, key).map_err(VerifyError::failed)?),
        (None, None) => None,
        _ => return Err(VerifyError::failed("it has only one of `checkpoint` and `public_key`")),
    };
    let selected = selected(header, head.as_ref())?;
    let mut audit = Audit::new(head.as_ref(), trust)?;
    std::thread::scope(|scope| {
        let (entries, cells) =
            (stream::items(scope, file, "entries"), stream::items(scope, file, "cells"));
        check_entries(&mut audit, head.as_ref(), selected.is_some(), &entries, &cells)
    })?;
    match &selected {
        None => audit.check_whole()?,
        Some(it) if it.entries == audit.tree.size && it.entries_root == audit.tree.root() => {}
        Some(_) => return Err(VerifyError::failed("its entries are not those that were selected")),
    }

    let (runs, waivers) = (audit.replay.runs(), audit.replay.waivers.clone());
    let verified = audit.finish("export")?;
    let current: Vec<Id> = verified.cells.iter().map(|cell| cell.id).collect();
    let shown = [
        ("size", misshown(&json!(header.size), &verified.size)),
        ("current", misshown(&json!(header.current), &current)),
        ("summary", misshown(&header.summary, &Summary::of(&verified.cells))),
        ("runs", misshown(&json!(header.runs), &runs)),
        ("waivers", misshown(&json!(header.waivers), &waivers)),
    ];
    if let Some((field, path)) = shown.into_iter().find_map(|(field, path)| Some((field, path?))) {
        let dot = if path.starts_with('[') || path.is_empty() { "" } else { "." };
        let why = format!("`{field}{dot}{path}` is not what the signed entries give");
        return Err(VerifyError::failed(why));
    }
    let (filter, left_out) = selected.map(|it| (it.filter, it.left_out)).unzip();
    Ok(Verified { filter, left_out, ..verified })
}

/// What a filtered export's signer says that it holds. Proofs alone would not miss an entry.
fn selected(header: &Header, head: Option<&Head>) -> Result<Option<Selected>, VerifyError> {
    let mut selected = None;
    if let Some((note, Head { checkpoint, signer })) = header.selection.as_ref().zip(head) {
        let stated = signer.stated::<Selected>(Selected::KIND, note);
        let stated = stated.map_err(|why| VerifyError::failed(format!("its selection {why}")))?;
        selected =
            Some(stated).filter(|it| (it.size, it.root) == (checkpoint.size, checkpoint.root));
    }
    let signed = selected.as_ref().map(|it| (&it.filter, &it.left_out)).unzip();
    let agrees = signed == (header.filter.as_ref(), header.left_out.as_ref());
    if !agrees || selected.is_some() != header.selection.is_some() {
        let why = "its `filter` and `left_out` are not those that were signed";
        return Err(VerifyError::failed(why));
    }
    Ok(selected)
}

fn check_entries(
    audit: &mut Audit,
    head: Option<&Head>,
    is_filtered: bool,
    entries: &Items<Evidence>,
    cells: &Items<Value>,
) -> Result<(), VerifyError> {
    let mut next = 0;
    for evidence in entries {
        let unreadable = |error| VerifyError::at(next, format!("cannot be read: {error}"));
        let Evidence { index, leaf_hash, bytes, proof } = evidence.map_err(unreadable)?;
        if index < next || (index > next && !is_filtered) {
            let how = format!("is missing or out of order: entry {index} stands in its place");
            return Err(VerifyError::at(next, how));
        }
        let (bad, hash) =
            (|how: &str| Err(VerifyError::at(index, how)), Hash::of_leaf(bytes.as_bytes()));
        if hash != leaf_hash {
            return bad("does not match its leaf hash");
        }
        let is_proven = head.map_or(proof.is_empty(), |Head { checkpoint, .. }| {
            tree::proves(&proof, index, hash, checkpoint.size, checkpoint.root)
        });
        if !is_proven {
            return bad("is not in the signed log: its proof does not lead to the root");
        }
        audit.grow(hash);
        let leaf = Leaf { seq: index as i64, hash, bytes: bytes.into() };
        if let Entry::Cell(cell) = audit.read(&leaf)? {
            let Ok(Ok(shown)) = cells.recv() else { return bad("is missing from `cells`") };
            match misshown(&shown, &RecordedCell::new(hash.id(), cell)).as_deref() {
                None => {}
                Some("") => return bad("is not shown in `cells` as it was signed"),
                Some(path) => {
                    let how = format!("is shown in `cells` with another `{path}` than was signed");
                    return bad(&how);
                }
            }
        }
        next = index + 1;
    }
    match cells.recv() {
        Ok(_) => Err(VerifyError::at(next, "is missing, though `cells` shows one more")),
        Err(_) => Ok(()),
    }
}

/// Where a readable copy departs from the truth. It may lack only what an older release did not write,
/// and what reading fills in again.
fn misshown<T: Serialize + DeserializeOwned>(shown: &Value, truth: &T) -> Option<String> {
    let truth = json!(truth);
    if *shown == truth {
        return None;
    }
    first_untrue(shown, &truth).or_else(|| match T::deserialize(shown) {
        Ok(read) => first_untrue(&truth, &json!(read)),
        Err(_) => first_untrue(&truth, shown).or(Some(String::new())),
    })
}

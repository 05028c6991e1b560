//! Splitting an ELF file into kernels and the sections around them.
//!
//! Code means nothing without the data that it reads, so a kernel depends on every section that
//! it is not shown to be free of.

mod describe;
mod read;

use congruence_schema::Hash;
use object::elf::{self, SHF_ALLOC, SHF_EXECINSTR, SHF_INFO_LINK};

use self::read::{Elf, Section, Symbol};
use super::listing;
use super::pieces::{FileKind, Form, MAX_PIECES, Piece, Role, Split};

/// How the names of debug sections begin, and those of notes on how a file was made.
const DEBUG: &[&str] =
    &[".debug", ".zdebug", ".nv_debug", ".gnu_debug", ".stab", ".comment", ".note.nv.tkinfo"];

/// From sm_100 a cubin has a second, undocumented encoding of its code, which moves with debug data.
const SECOND_ENCODING: &[&str] = &[".nv.merc.", ".nv.capmerc."];

/// Tables about all of a file's functions, which change with any of them.
const INDEXES: &[&str] =
    &[".eh_frame", ".sframe", ".group", ".llvm_addrsig", ".note.nv.cuinfo", ".nv.callgraph"];

/// An error is a clause.
pub(super) fn split(bytes: &[u8]) -> Result<Split, String> {
    let parsed = Elf::parse(bytes).map_err(|error| error.to_string());
    parsed.and_then(|elf| cut(&elf, bytes)).map_err(|why| format!("cannot be read as ELF: {why}"))
}

fn cut(elf: &Elf, bytes: &[u8]) -> Result<Split, String> {
    check(elf, bytes.len())?;
    let mut defined = vec![Vec::new(); elf.sections.len()];
    let mut elsewhere = String::new();
    for symbol in elf.symbols.iter().filter(|symbol| !symbol.is_marker) {
        match symbol.section {
            Some(at) => defined[at].push(symbol),
            None if elf.is_linked => {}
            None => elsewhere += &format!("{}\n", describe::symbol(elf, symbol)),
        }
    }
    let kernels = |at: usize| defined[at].iter().copied().filter(|it| it.is_kernel);
    let is_one_kernel = |at: usize| kernels(at).count() == 1;

    // The section at each place is the piece at that place. Kernels follow.
    let (mut pieces, mut remarks) = (Vec::new(), Vec::new());
    let owners = owners(elf);
    for (at, section) in elf.sections.iter().enumerate() {
        let mut piece = Piece::new(section.name.clone(), Form::default());
        if is_debug(section) || is_table(section) {
            // Nothing links to it, and so nothing compares it.
            pieces.push(Piece { role: Role::Attached, ..piece });
            continue;
        }
        piece.form.text = describe::heading(elf, section);
        let is_label = |it: &Symbol| it.is_local && !it.is_kernel && section.has(SHF_EXECINSTR);
        for symbol in defined[at].iter().filter(|it| !elf.is_linked && !is_label(it)) {
            piece.form.text += &format!("{}\n", describe::symbol(elf, symbol));
        }
        let exported = defined[at].iter().filter(|symbol| !symbol.is_local);
        piece.names = exported.map(|symbol| symbol.name.clone()).collect();
        piece.exported = true;
        if !is_one_kernel(at) {
            let contents = describe::contents(elf, section)?;
            piece.form.text += &contents.text;
            piece.links.extend(contents.uses.iter().filter_map(|symbol| symbol.section));
            let imported = contents.uses.iter().filter(|symbol| symbol.section.is_none());
            piece.mentions = imported.map(|symbol| symbol.name.clone()).collect();
            remarks.extend(contents.of_others);
        }
        // An owner may have one of its own, as the relocations of a kernel's constants do.
        let root = std::iter::successors(Some(at), |&at| owners[at]).take(4).last().unwrap_or(at);
        if is_one_kernel(root) {
            piece.role = Role::Attached;
        } else {
            piece.global = owners[at].is_none() && affects_all(elf, section);
        }
        pieces.push(piece);
    }
    for (at, lines) in remarks {
        pieces[at].form.text += &lines;
    }
    for (at, owner) in owners.iter().enumerate() {
        pieces[at].form = Form::verbatim(std::mem::take(&mut pieces[at].form.text));
        if let Some(owner) = owner.filter(|_| !is_debug(&elf.sections[at])) {
            pieces[owner].links.push(at);
        }
    }

    let mut rest = bytes.to_vec();
    for (at, section) in elf.sections.iter().enumerate() {
        let whole = is_one_kernel(at);
        for symbol in kernels(at) {
            let code = if whole { section.data } else { code_of(symbol, section) };
            let name = symbol.name.clone();
            let piece = Piece::new(name.clone(), Form::of_bytes(code, listing(code)));
            let role = Role::Kernel { name, signature: String::new() };
            let index = pieces.len();
            pieces.push(Piece { role, links: vec![at], ..piece });
            if whole {
                pieces[at].links.push(index);
                pieces[index].global = elf.is_linked;
                rest.iter_mut().skip(section.offset).take(code.len()).for_each(|byte| *byte = 0);
            }
        }
    }
    let target = Piece::new("the ELF header".to_owned(), Form::verbatim(elf.target.clone()));
    pieces.push(Piece { global: true, ..target });
    pieces.push(Piece::new("undefined symbols".to_owned(), Form::verbatim(elsewhere)));

    let outside = pieces.iter().filter(|piece| piece.role == Role::Outside);
    let mut text: String = outside.map(|piece| piece.form.text.as_str()).collect();
    for section in elf.sections.iter().filter(|section| is_debug(section)) {
        text += &format!("{}: left out, SHA-256 {}\n", section.name, Hash::of(section.data));
    }
    let outside = Form { text, raw: Hash::of(rest), normal: Piece::normal_outside(&pieces) };
    Ok(Split { pieces, outside, includes: Vec::new(), kind: FileKind::MachineCode })
}

/// Refuses what could not be listed in bounded space, or could hide a change.
fn check(elf: &Elf, length: usize) -> Result<(), String> {
    let kernels = || elf.symbols.iter().filter(|symbol| symbol.is_kernel);
    let code = kernels().filter_map(|it| Some(code_of(it, &elf.sections[it.section?]).len()));
    let listed = elf.sections.iter().map(|section| section.data.len()).chain(code);
    if elf.sections.len() + kernels().count() > MAX_PIECES {
        return Err(format!("it has over {MAX_PIECES} sections and functions, which is the limit"));
    } else if listed.sum::<usize>() > 8 * length {
        return Err("its sections or functions overlap many times".to_owned());
    }
    let understood = |it: &&Section| {
        it.relocations.is_some() || is_debug(it) || is_table(it) || INDEXES.contains(&&*it.name)
    };
    let mut others = elf.sections.iter().filter(|it| it.uses_symbols && !understood(it));
    match others.next().filter(|_| !elf.is_cubin && !elf.is_linked) {
        Some(section) => Err(format!("{} refers to symbols in an unknown way", section.name)),
        None => Ok(()),
    }
}

/// For each section, the one that it belongs to.
fn owners(elf: &Elf) -> Vec<Option<usize>> {
    let owner = |section: &Section| {
        let by_info = section.has(SHF_INFO_LINK) || section.relocations.is_some();
        let at = section.info as usize;
        let owner = elf.sections.get(at).filter(|owner| !is_debug(owner) && !is_table(owner));
        owner
            .filter(|_| by_info && !elf.is_linked && !INDEXES.contains(&&*section.name))
            .map(|_| at)
    };
    elf.sections.iter().map(owner).collect()
}

/// Whether a kernel may depend on a section that none of its relocations leads to.
fn affects_all(elf: &Elf, section: &Section) -> bool {
    let is_plain = section.has(SHF_ALLOC)
        && [elf::SHT_PROGBITS, elf::SHT_NOBITS].contains(&section.kind)
        && ![".init", ".ctors"].iter().any(|start| section.name.starts_with(start));
    // A cubin's code reads its constant banks by number.
    !INDEXES.contains(&&*section.name) && (elf.is_linked || elf.is_cubin || !is_plain)
}

fn is_debug(section: &Section) -> bool {
    let name = section.name.as_str();
    let name = name.strip_prefix(".rela").or(name.strip_prefix(".rel")).unwrap_or(name);
    let is_loaded = section.has(SHF_ALLOC) || section.has(SHF_EXECINSTR);
    (!is_loaded && DEBUG.iter().any(|start| name.starts_with(start)))
        || SECOND_ENCODING.iter().any(|start| name.starts_with(start))
        || (section.kind == elf::SHT_NOTE && name == ".note.gnu.build-id")
}

/// Whether it only holds the names and symbols that other sections are described with.
fn is_table(section: &Section) -> bool {
    let kinds = [elf::SHT_NULL, elf::SHT_SYMTAB, elf::SHT_STRTAB, elf::SHT_SYMTAB_SHNDX];
    kinds.contains(&section.kind) && !section.has(SHF_ALLOC) && !section.has(SHF_EXECINSTR)
}

/// A function's own bytes, in a section that it shares.
fn code_of<'a>(symbol: &Symbol, section: &Section<'a>) -> &'a [u8] {
    let start = symbol.value.wrapping_sub(section.address) as usize;
    let rest = section.data.get(start..).unwrap_or_default();
    rest.get(..symbol.size as usize).unwrap_or(rest)
}

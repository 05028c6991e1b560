//! No crate has an import circle between its top-level modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Stands for the items that `lib.rs` or `main.rs` defines itself.
const ROOT: &str = "(crate root)";

/// The modules that each module imports, with a file that does so.
type Imports = BTreeMap<String, BTreeMap<String, PathBuf>>;

#[test]
fn no_crate_has_a_circle_between_its_top_level_modules() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut crates = children(workspace);
    crates.retain(|it| it.join("src").is_dir());
    assert!(crates.len() >= 7, "{crates:?}");
    let circles = Vec::from_iter(crates.iter().filter_map(|it| circle_in(&it.join("src"))));
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    for import in [
        "use crate::{c::{X, Y}, A};",
        "fn f() { crate::a::g() }",
        "use super::super::a;",
        "use crate::ROOTS;",
    ] {
        let src = tempfile::tempdir().unwrap();
        let write = |name, text: &str| std::fs::write(src.path().join(name), text).unwrap();
        std::fs::create_dir(src.path().join("b")).unwrap();
        write("lib.rs", "mod a;\nmod b;\nmod c;\npub use self::a::{A};\nconst ROOTS: A = A;");
        write("a.rs", "use crate::b::inner;");
        write("c.rs", "");
        write("b/inner.rs", "// crate::A\nuse super::x;\nuse crate::c;");
        assert_eq!(circle_in(src.path()), None);
        write("b/inner.rs", import);
        assert!(circle_in(src.path()).is_some(), "{import}");
    }
}

fn circle_in(src: &Path) -> Option<String> {
    let imports = imports(src);
    imports.keys().find_map(|start| {
        let steps = path_to(start, start, &imports, &mut BTreeSet::new())?;
        Some(format!("a circle in {}:\n{steps}", src.display()))
    })
}

/// The imports that lead from one module to another, a line each.
fn path_to<'a>(
    goal: &str,
    from: &str,
    imports: &'a Imports,
    seen: &mut BTreeSet<&'a str>,
) -> Option<String> {
    imports.get(from)?.iter().find_map(|(next, file)| {
        let rest = match next == goal {
            true => String::new(),
            false if seen.insert(next) => path_to(goal, next, imports, seen)?,
            false => return None,
        };
        Some(format!("  {from} imports {next} in {}\n{rest}", file.display()))
    })
}

fn imports(src: &Path) -> Imports {
    let (roots, modules): (Vec<_>, Vec<_>) =
        children(src).into_iter().partition(|it| ["lib", "main"].contains(&&*stem(it)));
    // Which module each name under `crate::` comes from.
    let mut homes = BTreeMap::from_iter(modules.iter().map(|it| (stem(it), stem(it))));
    let (root_code, mut own_words) = (code(&roots[0]), Vec::new());
    for statement in root_code.split(';') {
        let mut names =
            words(statement).skip_while(|it| ["pub", "crate", "macro_use"].contains(it));
        match names.next() {
            Some("mod") => {}
            Some("use") => {
                let mut names = names.skip_while(|it| ["self", "crate"].contains(it));
                let Some(home) = names.next().and_then(|it| homes.get(it).cloned()) else {
                    continue;
                };
                for name in names {
                    homes.entry(name.to_owned()).or_insert(home.clone());
                }
            }
            _ => own_words.extend(words(statement)),
        }
    }
    let used =
        own_words.into_iter().filter_map(|it| Some((homes.get(it)?.clone(), roots[0].clone())));
    let mut imports = Imports::from([(ROOT.to_owned(), used.collect())]);

    let mut pending = Vec::from_iter(modules.into_iter().map(|it| (stem(&it), it, 1)));
    while let Some((module, path, depth)) = pending.pop() {
        if path.is_dir() {
            let depth_of = |it: &Path| depth + usize::from(stem(it) != "mod");
            pending.extend(
                children(&path).iter().map(|it| (module.clone(), it.clone(), depth_of(it))),
            );
        } else if path.extension().is_some_and(|it| it == "rs") {
            let code = code(&path).replace(&"super::".repeat(depth), "crate::");
            for name in code.split("crate::").skip(1).flat_map(first_names) {
                let home = homes.get(name).map_or(ROOT, String::as_str);
                if home != module {
                    imports
                        .entry(module.clone())
                        .or_default()
                        .insert(home.to_owned(), path.clone());
                }
            }
        }
    }
    imports
}

/// `a` of `a::b`, and `a` and `c` of `{a::{b}, c}`.
fn first_names(path: &str) -> Vec<&str> {
    let (mut starts, mut depth) = (vec![0], 0);
    for (at, letter) in path.char_indices() {
        match letter {
            '{' => depth += 1,
            '}' => depth -= 1,
            ',' if depth == 1 && !path[at + 1..].trim_start().starts_with('}') => starts.push(at),
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    starts.into_iter().filter_map(|at| words(&path[at..]).next()).collect()
}

/// A file without its comments and its unit tests.
fn code(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|it| *it != "mod tests {");
    Vec::from_iter(lines.filter(|it| !it.trim_start().starts_with("//"))).join("\n")
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

fn children(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|it| it.unwrap().path()).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

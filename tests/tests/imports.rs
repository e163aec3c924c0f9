//! No two modules of a crate import each other, directly or through others, at any depth.
//!
//! A module imports another if its code names an item that is defined there, however many re-exports lie
//! between. Within a folder, each file and each subfolder counts as one module, and so does the code of
//! `mod.rs`. Re-exports themselves, unit tests and doc comments do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const CRATES: &[&str] = &[
    "kernels",
    "memory-planner",
    "runtime",
    "targets/c",
    "targets/cli",
    "targets/compiler",
    "targets/cycles",
];

/// The words that stand before the name of an item.
const DEFINERS: [&str; 7] = ["const", "enum", "fn", "static", "struct", "trait", "type"];

type Path = Vec<String>;

/// The code of one file.
#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    /// What each `use` binds. A name has several paths if `cfg` chooses between them, and `*` has all globs.
    bound: BTreeMap<String, Vec<Path>>,
    /// The paths in its code and in its private `use` statements.
    named: Vec<Path>,
}

/// The tokens of some code, without what stands under `#[cfg(test)]`.
fn without_tests(code: TokenStream) -> Vec<TokenTree> {
    let (mut kept, mut is_test) = (Vec::new(), false);
    for token in code {
        let (ends_item, marks_test) = match &token {
            TokenTree::Group(group) => {
                (group.delimiter() == Delimiter::Brace, group.stream().to_string() == "cfg (test)")
            }
            other => (other.to_string() == ";", false),
        };
        if !is_test {
            kept.push(token);
        }
        is_test = marks_test || is_test && !ends_item;
    }
    kept
}

fn text(token: Option<&TokenTree>) -> String {
    token
        .filter(|it| !matches!(it, TokenTree::Group(_)))
        .map(|it| it.to_string())
        .unwrap_or_default()
}

/// The name and the path of each leaf of a `use` tree.
fn leaves(mut path: Path, tree: &[TokenTree]) -> Vec<(String, Path)> {
    for (at, token) in tree.iter().enumerate() {
        match token {
            TokenTree::Group(list) => {
                let items = Vec::from_iter(list.stream());
                let items = items.split(|it| text(Some(it)) == ",").filter(|it| !it.is_empty());
                return items.flat_map(|item| leaves(path.clone(), item)).collect();
            }
            TokenTree::Punct(star) if star.as_char() == '*' => return vec![("*".into(), path)],
            TokenTree::Ident(word) if word == "as" => return vec![(text(tree.get(at + 1)), path)],
            TokenTree::Ident(word) if word != "self" || path.is_empty() => {
                path.push(word.to_string())
            }
            _ => {}
        }
    }
    Vec::from_iter(path.last().cloned().map(|name| (name, path)))
}

impl Module {
    /// Reads code that lies in so many `inline` modules of this file.
    fn read(&mut self, code: TokenStream, inline: usize) {
        let tokens = without_tests(code);
        let word = |at: usize| text(tokens.get(at));
        let from_file = |path: Path| {
            let inner = path.iter().take(inline).take_while(|it| *it == "super").count();
            path[inner..].to_vec()
        };
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let before = |count: usize| word(at.wrapping_sub(count));
            match token {
                TokenTree::Group(group) => {
                    self.read(group.stream(), inline + usize::from(before(2) == "mod"));
                }
                TokenTree::Ident(name) if name == "use" && word(at + 1) != "<" => {
                    let is_export = before(1) == "pub" || before(2) == "pub";
                    let end = (at..tokens.len()).find(|&it| word(it) == ";").unwrap_or(at + 1);
                    for (name, path) in leaves(Vec::new(), &tokens[at + 1..end]) {
                        self.named.extend((!is_export).then(|| from_file(path.clone())));
                        self.bound.entry(name).or_default().push(from_file(path));
                    }
                    at = end;
                }
                // The `const` of a pointer and the `static` of a lifetime define nothing.
                TokenTree::Ident(name)
                    if DEFINERS.contains(&&*before(1)) && !["*", "'"].contains(&&*before(2)) =>
                {
                    self.defined.insert(name.to_string());
                }
                TokenTree::Ident(name) if ![".", "mod"].contains(&&*before(1)) => {
                    let mut path = vec![name.to_string()];
                    while [word(at + 1), word(at + 2)] == [":", ":"] && word(at + 3) != "<" {
                        path.push(word(at + 3));
                        at += 3;
                    }
                    self.named.push(from_file(path));
                }
                _ => {}
            }
            at += 1;
        }
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Path, Module>);

impl Crate {
    fn add(&mut self, module: Path, code: &str) {
        self.0.entry(module).or_default().read(code.parse().unwrap(), 0);
    }

    fn add_folder(&mut self, folder: &std::path::Path, module: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let inner = [module, &[name.to_owned()]].concat();
            if path.is_dir() && name != "tests" {
                self.add_folder(&path, &inner);
            } else if path.extension().is_some_and(|it| it == "rs") && name != "tests" {
                let code = fs::read_to_string(&path).unwrap();
                let is_root = ["lib", "main", "mod"].contains(&name);
                if !code.contains("#![cfg(test)]") {
                    self.add(if is_root { module.to_vec() } else { inner }, &code);
                }
            }
        }
    }

    /// The modules that define what `path` names in the module `from`. It follows so many `use`s.
    fn homes(&self, from: &[String], path: &[String], uses: usize) -> Vec<Path> {
        let (Some(module), Some(uses)) = (self.0.get(from), uses.checked_sub(1)) else {
            return Vec::new();
        };
        let Some((first, rest)) = path.split_first() else { return Vec::new() };
        let child = [from, std::slice::from_ref(first)].concat();
        let through = |name: &str, rest: &[String]| {
            let paths = module.bound.get(name).into_iter().flatten();
            Vec::from_iter(paths.flat_map(|it| self.homes(from, &[it, rest].concat(), uses)))
        };
        match &**first {
            "crate" => self.homes(&[], rest, uses + 1),
            "self" => self.homes(from, rest, uses + 1),
            "super" => self.homes(&from[..from.len().saturating_sub(1)], rest, uses + 1),
            _ if !rest.is_empty() && self.0.contains_key(&child) => {
                self.homes(&child, rest, uses + 1)
            }
            _ if module.defined.contains(first) => vec![from.to_vec()],
            _ if module.bound.contains_key(first) => through(first, rest),
            _ => through("*", path),
        }
    }

    /// Each import that is part of a circle, with a name that it takes.
    fn circles(&self) -> Vec<String> {
        // Each import joins the two modules that lie in one folder and hold its ends.
        let mut imports = BTreeMap::<(String, String), String>::new();
        for (from, module) in &self.0 {
            for path in BTreeSet::from_iter(&module.named) {
                for to in self.homes(from, path, 6).iter().filter(|&to| to != from) {
                    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
                    let name = |it: &Path| it[..it.len().min(shared + 1)].join("::");
                    imports.insert((name(from), name(to)), path.join("::"));
                }
            }
        }
        // A folder is one module beside its neighbours, and its `mod.rs` another beside its files.
        let depth = |name: &str| name.split_terminator("::").count();
        let level = |(from, to): &(String, String)| depth(from).max(depth(to));
        let is_circular = |edge: &(String, String)| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![&edge.1]);
            while let Some(module) = pending.pop() {
                let next = imports.keys().filter(|it| it.0 == *module && level(it) == level(edge));
                pending.extend(next.map(|it| &it.1).filter(|&it| seen.insert(it)));
            }
            seen.contains(&edge.0)
        };
        let circular = imports.iter().filter(|(edge, _)| is_circular(edge));
        circular.map(|((from, to), name)| format!("{from} -> {to} ({name})")).collect()
    }
}

#[test]
fn no_modules_import_each_other() {
    let mut found = Vec::new();
    for name in CRATES {
        let (root, mut code) = (std::path::Path::new(env!("CARGO_MANIFEST_DIR")), Crate::default());
        code.add_folder(&root.join("..").join(name).join("src"), &[]);
        assert!(code.0.len() > 1, "{name} has no modules");
        found.extend(code.circles().into_iter().map(|edge| format!("{name}: {edge}")));
    }
    assert!(found.is_empty(), "these imports form circles:\n{}", found.join("\n"));
}

fn circles(files: &[(&str, &str)]) -> Vec<String> {
    let mut code = Crate::default();
    for (path, source) in files {
        code.add(path.split_terminator('/').map(str::to_owned).collect(), source);
    }
    code.circles()
}

#[test]
fn a_circle_is_found_however_its_paths_are_spelled() {
    let found = circles(&[
        ("", "pub use c::{Three, Two};"),
        ("a", "use crate::{b::One, leaf}; struct Four;"),
        ("b", "struct One; mod inner { fn f() { super::super::Two::new(); } }"),
        ("c", "type Three = super::a::Four; struct Two;"),
        ("leaf", "/// See [`crate::a::Four`].\n#[cfg(test)] mod tests { use crate::a::Four; }"),
    ]);
    let expected =
        ["a -> b (crate::b::One)", "b -> c (super::Two::new)", "c -> a (super::a::Four)"];
    assert_eq!(found, expected);
}

#[test]
fn a_folder_may_export_what_its_files_define_but_not_use_files_that_use_it() {
    let with = |parent| {
        circles(&[("", ""), ("a", parent), ("a/b", "use super::*; pub fn f(_: Shared) {}")])
    };
    assert!(with("pub use b::f; struct Shared;").is_empty());
    assert_eq!(
        with("struct Shared; fn g() { b::f() }"),
        ["a -> a::b (b::f)", "a::b -> a (Shared)"]
    );
}

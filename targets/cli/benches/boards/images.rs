//! The sizes of whole images on Cortex-M4, and the limits that they are held to.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::HumanCount;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use crate::command::rushlight;

/// Parts of the mangled names of `core::panicking` and of allocators.
const NEVER_LINKED: [&str; 4] = ["4core9panicking", "__rust_alloc", "5alloc", "malloc"];
/// Likewise of the file's reader, the verifier and the interpreter.
const INTERPRETER: [&str; 3] = ["9rushlight6format", "9rushlight6verify", "9rushlight6method"];
/// The most stack of a compiled image.
const STACK_LIMIT: u64 = 1023;

/// Each image's network, the flags of `rushlight firmware`, and the most bytes of code that it may have.
const IMAGES: [(&str, &[&str], u64); 3] = [
    ("kws", &[], 32 * 1024),
    ("kws", &["--compiled"], 16 * 1024),
    ("vww", &["--compiled", "--by-rows"], 20 * 1024),
];

/// Builds and runs the images of the MLPerf Tiny networks in `folder`, prints a table, and returns
/// each broken limit.
pub fn check(folder: &Path, takes: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let (work, mut faults) = (tempfile::tempdir()?, Vec::new());
    let image = work.path().join("image.elf");
    println!("| Image on m4 | Code | Model | Both | RAM | Stack |\n|---|--:|--:|--:|--:|--:|");
    for (network, flags, limit) in IMAGES {
        let file = format!("mlperf_{network}_int8io_m4.bpte");
        if !takes(&file) {
            continue;
        }
        let words = [&["firmware", "--board", "m4", "--run"], flags, &["-o"]].concat();
        let log = rushlight(&words, &[&image, &folder.join(file)])?;
        let stack = log.split_once("stack: ").and_then(|(_, rest)| rest.split(' ').next());
        let stack: u64 = stack.context("the image logged no stack")?.parse()?;
        let Sizes { code, model, ram, symbols } = Sizes::of(&fs::read(&image)?)?;

        let name = [&[network], flags].concat().join(" ");
        let cells = [code, model, code + model, ram, stack].map(|it| HumanCount(it).to_string());
        println!("| {name} | {} |", cells.join(" | "));

        let is_compiled = !flags.is_empty();
        let forbidden = [&NEVER_LINKED[..], if is_compiled { &INTERPRETER } else { &[] }].concat();
        let linked = symbols.iter().filter(|symbol| forbidden.iter().any(|it| symbol.contains(it)));
        faults.extend(linked.map(|symbol| format!("{name}: links {symbol}")));
        faults
            .extend((code > limit).then(|| format!("{name}: {code} bytes of code, over {limit}")));
        faults.extend(
            (is_compiled && stack > STACK_LIMIT).then(|| format!("{name}: {stack} bytes of stack")),
        );
    }
    println!();
    Ok(faults)
}

/// The code of a model's own image. The shared one cannot tell that of a model that needs the interpreter.
pub fn code_bytes(model: &Path, board: &str) -> Result<u64> {
    let work = tempfile::tempdir()?;
    let image = work.path().join("image.elf");
    rushlight(&["firmware", "--compiled", "--board", board, "-o"], &[&image, model])?;
    Ok(Sizes::of(&fs::read(&image)?)?.code)
}

struct Sizes {
    /// All that is in flash but the model and its test case.
    code: u64,
    model: u64,
    ram: u64,
    symbols: Vec<String>,
}

impl Sizes {
    fn of(image: &[u8]) -> Result<Self> {
        use SectionKind::{Data, ReadOnlyData, ReadOnlyString, Text, UninitializedData};
        let (elf, [mut code, mut model, mut ram]) = (object::File::parse(image)?, [0; 3]);
        for section in elf.sections() {
            match (section.name()?, section.kind()) {
                (".model", _) => model += section.size(),
                (".case", _) => {}
                (_, Text | Data | ReadOnlyData | ReadOnlyString) => code += section.size(),
                (_, UninitializedData) => ram += section.size(),
                _ => {}
            }
        }
        let symbols = elf.symbols().filter_map(|symbol| symbol.name().ok()).map(str::to_owned);
        Ok(Self { code, model, ram, symbols: symbols.collect() })
    }
}

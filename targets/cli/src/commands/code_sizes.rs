//! `rushlight code-sizes`: writes the tables from which the compiler knows a model's code and stack.
//! `rushlight_compiler::sizes` describes their lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use rushlight::ops;
use rushlight::tensor::DTypes;
use rushlight_compiler::sizes::{COLUMNS, Part, TABLES};

use super::status::Status;
use crate::board::BOARDS;
use crate::c::contents::Contents;
use crate::c::object;
use crate::c::stack::Stack;
use crate::files::write_file;

#[derive(Args)]
pub struct CodeSizes {
    /// The folder of the tables: targets/compiler/src/sizes
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The tables to write [default: all four]
    #[arg(value_parser = TABLES.map(|(name, ..)| name))]
    tables: Vec<String>,
}

impl CodeSizes {
    pub fn run(self) -> Result<Status> {
        for (name, dtypes, _) in TABLES {
            if self.tables.is_empty() || self.tables.iter().any(|it| it == name) {
                write_file(&self.output.join(format!("{name}.txt")), table(dtypes)?.as_bytes())?;
            }
        }
        Ok(Status::Done)
    }
}

/// The text of the table for these `dtypes`. With none, it is that of the kernels.
fn table(dtypes: DTypes) -> Result<String> {
    let has_slow_paths = dtypes.contains(rushlight::tensor::DType::I8);
    let feature = if has_slow_paths { "full" } else { "planned-scratch" };
    let (mut contents, mut parts) =
        (Contents::everything(dtypes, Some(feature)), vec![Part::Executor]);
    parts.extend((dtypes == DTypes::ALL || dtypes.bits() == 0).then_some(Part::Interpreter));
    if dtypes == DTypes::ALL {
        parts.extend(ops::all().iter().map(|operator| Part::Operator(operator.name())));
    } else {
        contents.operators.clear();
        contents.kinds.clear();
    }
    match dtypes.bits() {
        0 => contents.calls.clear(),
        _ => contents.loops.clear(),
    }
    parts.extend(contents.loops.iter().copied().map(Part::Loop));
    parts.extend(contents.calls.iter().copied().map(Part::Call));

    let (mut text, mut lines) = (String::new(), Vec::from_iter(parts.iter().map(Part::to_string)));
    for isa in COLUMNS {
        let board = *BOARDS.iter().find(|it| it.isa == isa).context("no board has that core")?;
        let mut stack = Stack::new(&object::build(board, &contents)?)?;
        let Division { shared, own } = Division::of(&stack, &parts)?;
        text += &format!(
            "shared {board}{}\n",
            String::from_iter(shared.iter().map(|it| format!(" {it}")))
        );
        for ((&part, line), (bytes, pieces)) in parts.iter().zip(&mut lines).zip(own) {
            *line += &format!(" {}/{bytes}/{pieces:x}", stack.of_part(part)?);
        }
    }
    Ok(text + &lines.join("\n") + "\n")
}

/// The code of an object, divided among its parts.
struct Division {
    /// The bytes of each piece: all the code that one set of parts shares.
    shared: Vec<usize>,
    /// For each part, its other bytes, and a bit for each piece that it needs.
    own: Vec<(usize, u64)>,
}

impl Division {
    /// The pieces are those that would be counted most wrongly if each part had a copy.
    fn of(stack: &Stack, parts: &[Part]) -> Result<Self> {
        let (mut sections, mut pieces) = (BTreeMap::new(), BTreeMap::<Vec<usize>, usize>::new());
        // The interpreter's operators have the code of the calls, and only their stack is looked up.
        for (number, &part) in
            parts.iter().enumerate().filter(|it| !matches!(it.1, Part::Operator(_)))
        {
            for (section, bytes) in stack.reach(part)? {
                sections.entry(section).or_insert((Vec::new(), bytes)).0.push(number);
            }
        }
        sections
            .into_values()
            .for_each(|(users, bytes)| *pieces.entry(users).or_default() += bytes);
        let mut pieces = Vec::from_iter(pieces);
        pieces.sort_by_key(|(users, bytes)| Reverse(bytes * (users.len() - 1).min(8)));
        let mut division = Self { shared: Vec::new(), own: vec![(0, 0); parts.len()] };
        for (bit, (users, bytes)) in pieces.into_iter().enumerate() {
            if users.len() > 1 && bit < u64::BITS as usize {
                division.shared.push(bytes);
                users.iter().for_each(|&user| division.own[user].1 |= 1 << bit);
            } else {
                users.iter().for_each(|&user| division.own[user].0 += bytes);
            }
        }
        Ok(division)
    }
}

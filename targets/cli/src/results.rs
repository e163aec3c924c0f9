//! The folders that `run` writes `.npy` files to. Each ends up with the files of one run only.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rushlight::ops;

use crate::files::{check_not_input, create_folder};
use crate::instruction::NOT_OPERATORS;
use crate::npy;
use crate::origin::Origin;
use crate::value::Owned;

/// The file that gives the module and the scale of each step's results.
const INDEX: &str = "rushlight_steps.jsonl";

/// What the files are, which decides their names.
#[derive(Clone, Copy)]
pub enum Contents {
    /// `output_0.npy`
    Outputs,
    /// `0003_aten.relu.out_0.npy`
    Steps,
}

impl Contents {
    /// Whether `name` is one that the command gives such a file. No other file is ever removed.
    fn has_name(self, name: &str) -> bool {
        if name == INDEX {
            return matches!(self, Self::Steps);
        }
        let is_number =
            |text: &str, width| text.parse().is_ok_and(|n: u64| format!("{n:0width$}") == text);
        let Some((stem, index)) = name.strip_suffix(".npy").and_then(|it| it.rsplit_once('_'))
        else {
            return false;
        };
        is_number(index, 1)
            && match self {
                Self::Outputs => stem == "output",
                Self::Steps => stem.split_once('_').is_some_and(|(step, instruction)| {
                    let operators = ops::all().iter().map(|operator| operator.name());
                    let mut known = operators.chain(NOT_OPERATORS);
                    is_number(step, 4) && known.any(|name| in_file_name(name) == instruction)
                }),
            }
    }
}

/// A folder for results, none of whose earlier results is an input of this run.
pub struct ResultFolder<'a> {
    path: &'a Path,
    earlier: Vec<PathBuf>,
}

impl<'a> ResultFolder<'a> {
    /// Changes nothing on the disk, so a run that is refused keeps the earlier results.
    pub fn new(path: &'a Path, contents: Contents, inputs: &[&Path]) -> Result<Self> {
        let mut earlier = Vec::new();
        if path.is_dir() {
            let unreadable = || format!("cannot read {}", path.display());
            for entry in fs::read_dir(path).with_context(unreadable)? {
                let entry = entry.with_context(unreadable)?;
                if entry.file_name().to_str().is_some_and(|name| contents.has_name(name)) {
                    check_not_input(&entry.path(), inputs.iter().copied())?;
                    earlier.push(entry.path());
                }
            }
        }
        Ok(Self { path, earlier })
    }

    /// Creates the folder, and removes the earlier results.
    pub fn clear(&self) -> Result<()> {
        create_folder(self.path)?;
        self.earlier.iter().filter(|path| path.is_file()).try_for_each(|path| {
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
        })
    }

    pub fn save_outputs(&self, values: &[Owned]) -> Result<()> {
        self.save("output", values)
    }

    pub fn save_step(
        &self,
        step: usize,
        instruction: &str,
        origin: &Origin,
        values: &[Owned],
    ) -> Result<()> {
        let stem = format!("{step:04}_{}", in_file_name(instruction));
        self.save(&stem, values)?;
        if origin.module.is_none() || values.is_empty() {
            return Ok(());
        }
        let mut line = serde_json::to_value(origin)?;
        line["file"] = format!("{stem}_0.npy").into();
        let path = self.path.join(INDEX);
        let index = fs::File::options().create(true).append(true).open(&path);
        let written = index.and_then(|mut index| index.write_all(format!("{line}\n").as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Writes each tensor and number as `{stem}_{index}.npy`.
    fn save(&self, stem: &str, values: &[Owned]) -> Result<()> {
        for (index, value) in values.iter().enumerate() {
            if let Some(array) = value.to_array() {
                npy::write(&self.path.join(format!("{stem}_{index}.npy")), &array)?;
            }
        }
        Ok(())
    }
}

fn in_file_name(instruction: &str) -> String {
    instruction.replace("::", ".").replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_")
}

//! `manifest.jsonl`: a folder's list of models, each with its cases, tolerances and data file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Deserialize;

use crate::files::is_same_file;
use crate::model::{Model, State};

const NAME: &str = "manifest.jsonl";

#[derive(Deserialize)]
struct Line {
    file: String,
    cases: Option<PathBuf>,
    rtol: Option<f64>,
    atol: Option<f64>,
    data: Option<PathBuf>,
    #[serde(default)]
    tags: Vec<String>,
}

/// A bundle, and what its manifest says of it.
#[derive(Default)]
pub struct Entry {
    /// The file as the manifest or the command line spells it.
    pub name: String,
    pub path: PathBuf,
    /// An `.npz` archive, for a model that is no bundle.
    pub cases: Option<PathBuf>,
    pub data: Option<PathBuf>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub expect_refusal: bool,
}

impl Entry {
    /// The files at `paths`, and those that the manifests of the folders among them list.
    pub fn all_at(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut entries = Vec::new();
        for path in paths {
            match path.is_dir() {
                true => entries.extend(Self::all_in(path)?),
                false => entries.push(Self::of_file(path)?),
            }
        }
        anyhow::ensure!(!entries.is_empty(), "the manifest lists no file");
        Ok(entries)
    }

    /// The entries of the manifest in `folder`.
    fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let path = folder.join(NAME);
        let text =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        let parse = |(line, number)| {
            Self::parse(folder, line).with_context(|| format!("{}, line {number}", path.display()))
        };
        lines.filter(|(line, _)| !line.trim().is_empty()).map(parse).collect()
    }

    /// The entry for one file: that of the manifest beside it, if there is one and it lists the
    /// file. A refusal is never expected of a file that the user names.
    pub fn of_file(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        let listed = if folder.join(NAME).exists() { Self::all_in(folder)? } else { Vec::new() };
        let same = listed.into_iter().filter(|entry| is_same_file(&entry.path, path));
        // Several lines may be links to one file, and then that of the same name is meant.
        let entry = same.min_by_key(|entry| entry.path.file_name() != path.file_name());
        let name = path.display().to_string();
        Ok(Self { name, path: path.to_owned(), expect_refusal: false, ..entry.unwrap_or_default() })
    }

    fn parse(folder: &Path, line: &str) -> Result<Self> {
        let Line { file, cases, rtol, atol, data, tags } = serde_json::from_str(line)?;
        ensure!(rtol.into_iter().chain(atol).all(|value| value >= 0.0), "a tolerance is negative");
        Ok(Self {
            path: folder.join(&file),
            name: file,
            cases: cases.map(|cases| folder.join(cases)),
            data: data.map(|data| folder.join(data)),
            rtol,
            atol,
            expect_refusal: tags.iter().any(|tag| tag == "expect_refusal"),
        })
    }
}

/// The flags that override a manifest.
#[derive(Args)]
pub struct Overrides {
    /// Relative tolerance [default: the manifest's, or 1e-4]
    #[arg(long, value_name = "R", value_parser = parse_tolerance)]
    rtol: Option<f64>,
    /// Absolute tolerance; integers may differ by its floor [default: the manifest's, or 1e-5]
    #[arg(long, value_name = "A", value_parser = parse_tolerance)]
    atol: Option<f64>,
    /// External weights
    #[arg(long, value_name = "FILE.ptd")]
    data: Option<PathBuf>,
    #[command(flatten)]
    state: State,
}

impl Overrides {
    /// The relative and the absolute tolerance for `entry`.
    pub fn tolerances(&self, entry: &Entry) -> (f64, f64) {
        (self.rtol.or(entry.rtol).unwrap_or(1e-4), self.atol.or(entry.atol).unwrap_or(1e-5))
    }

    pub fn open(&self, entry: &Entry) -> Result<Model> {
        Model::open(&entry.path, self.data(entry), self.state)?.with_cases(entry.cases.as_deref())
    }

    /// The files that are read for `entry`: the model, its manifest, its cases and its external weights.
    pub fn paths(&self, entry: &Entry) -> Vec<PathBuf> {
        let paths = [entry.path.clone(), entry.path.with_file_name(NAME)];
        paths
            .into_iter()
            .chain(entry.cases.clone())
            .chain(self.data(entry).map(Path::to_owned))
            .collect()
    }

    fn data<'a>(&'a self, entry: &'a Entry) -> Option<&'a Path> {
        self.data.as_deref().or(entry.data.as_deref())
    }
}

fn parse_tolerance(text: &str) -> Result<f64> {
    let tolerance: f64 = text.parse()?;
    ensure!(tolerance.is_finite() && tolerance >= 0.0, "it must be finite, and zero or more");
    Ok(tolerance)
}

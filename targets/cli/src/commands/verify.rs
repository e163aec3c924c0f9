//! `rushlight verify`: runs every case of some bundles, and compares the outputs.

use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::status::Status;
use crate::cases::Bundles;
use crate::engine::{Failure, Placement};
use crate::manifest::Entry;
use crate::output::{counted, print_json, printable, progress_bar};

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    bundles: Bundles,
    /// Print a line of JSON for each file
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Pass,
    Fail,
    Refused,
}

#[derive(Serialize)]
struct Report<'a> {
    file: &'a str,
    status: Verdict,
    detail: String,
    /// Under `--gpu`, how many instructions ran there.
    #[serde(skip_serializing_if = "Option::is_none")]
    delegated: Option<u64>,
}

impl Verify {
    pub fn run(mut self) -> Result<Status> {
        self.bundles.placement.gpu.threshold.get_or_insert(0);
        let entries = self.bundles.entries()?;
        let mut engine = self.bundles.engine(&entries, Placement::engine)?;

        let progress = progress_bar(entries.len());
        let (mut statuses, mut adapter) = (Vec::new(), None);
        for entry in &entries {
            progress.set_message(printable(&entry.name));
            let (mut report, status) = judge(entry, self.bundles.run(&mut *engine, entry));
            report.delegated = self.bundles.placement.gpu.wanted.then_some(0);
            if let Some(gpu_use) = engine.take_gpu_use() {
                report.detail += &format!("; {}", gpu_use.share());
                (report.delegated, adapter) = (Some(gpu_use.delegated), Some(gpu_use.adapter));
            }
            progress.suspend(|| self.print(&report, status))?;
            progress.inc(1);
            statuses.push(status);
        }
        drop(progress);

        let passed = statuses.iter().filter(|&&status| status == Status::Done).count();
        let adapter = adapter.map_or_else(String::new, |adapter| format!(", with {adapter}"));
        let summary = format!("{passed} passed, {} failed{adapter}", statuses.len() - passed);
        match self.json {
            true => eprintln!("{summary}"),
            false => writeln!(io::stdout(), "{summary}")?,
        }
        let gravest = [Status::CheckFailed, Status::Refused];
        Ok(gravest.into_iter().find(|status| statuses.contains(status)).unwrap_or(Status::Done))
    }

    fn print(&self, report: &Report<'_>, status: Status) -> io::Result<()> {
        let line = printable(&format!("{}: {}", report.file, report.detail));
        if self.json {
            print_json(report)?;
        } else if status == Status::Done {
            writeln!(io::stdout(), "pass    {line}")?;
        }
        match status {
            Status::Done => {}
            Status::Refused => eprintln!("REFUSED {line}"),
            _ => eprintln!("FAIL    {line}"),
        }
        Ok(())
    }
}

fn judge(entry: &Entry, result: Result<usize, Failure>) -> (Report<'_>, Status) {
    let (verdict, status, detail) = match result {
        Ok(_) if entry.expect_refusal => {
            (Verdict::Fail, Status::CheckFailed, "it ran, but a refusal was expected".to_owned())
        }
        Ok(cases) => (Verdict::Pass, Status::Done, counted(cases, "case")),
        // A file that is not there is not the refusal that the manifest means.
        Err(Failure::Refused(cause)) if entry.expect_refusal && entry.path.is_file() => {
            (Verdict::Refused, Status::Done, format!("refused as expected: {cause}"))
        }
        Err(Failure::Refused(cause)) => (Verdict::Refused, Status::Refused, cause),
        Err(Failure::Failed(cause)) => (Verdict::Fail, Status::CheckFailed, cause),
    };
    (Report { file: &entry.name, status: verdict, detail, delegated: None }, status)
}

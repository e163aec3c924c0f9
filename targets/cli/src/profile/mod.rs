//! A profile: what each instruction of one execution cost, and where its tensors lay.

mod arena;
pub mod page;

use std::collections::BTreeMap;
use std::io::{self, Write};

use rushlight::kernels::chain::{LayerRecord, StepRecord};
use rushlight::{MethodInfo, Program};
use rushlight_compiler::selection::chain_at;
use serde::Serialize;

use crate::board::Board;
use crate::cycles::Cost;
use crate::engine::Stepped;
use crate::instruction::{instruction_name, results};
use crate::origin::{Origin, Origins};
use crate::output::grouped;
use crate::value::Owned;
use crate::work::{Shapes, Work};

#[derive(Serialize)]
pub struct Report {
    file: String,
    method: String,
    /// A board's name, or `host`.
    board: &'static str,
    /// Under `--gdb`, the chip, and what has counted its cycles.
    #[serde(skip_serializing_if = "Option::is_none")]
    chip: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counter: Option<&'static str>,
    /// Under `--gpu`, the adapter.
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu: Option<String>,
    ram_bytes: usize,
    total: Row,
    /// The instructions that ran and the layers of each chain, in the program's order.
    steps: Vec<Step>,
    buffers: Vec<arena::Buffer>,
}

#[derive(Default, Serialize)]
struct Step {
    index: u32,
    operator: String,
    /// In a chain, the layer's number and what it computes.
    #[serde(skip_serializing_if = "Option::is_none")]
    layer: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    /// The types of its results.
    output: String,
    #[serde(flatten)]
    origin: Origin,
    #[serde(flatten)]
    row: Row,
}

impl Step {
    /// Its cells in the columns `#` and `operator`.
    fn label(&self) -> (String, String) {
        match self.layer.zip(self.kind) {
            Some((layer, kind)) => (format!("{}.{layer}", self.index), format!("chain: {kind}")),
            None => (self.index.to_string(), self.operator.clone()),
        }
    }
}

/// Sums over all the times that an instruction ran, or over all the steps of a layer.
#[derive(Default, Serialize)]
struct Row {
    calls: u64,
    /// How many of the calls ran on the GPU.
    delegated: u64,
    #[serde(flatten)]
    cost: Cost,
    #[serde(flatten)]
    work: Work,
}

impl Row {
    fn add(&mut self, stepped: &Stepped, work: Work) {
        self.calls += 1;
        self.delegated += u64::from(stepped.on_gpu);
        self.cost += stepped.cost;
        self.work += work;
    }

    /// The cost in the unit that is nearest to time.
    fn time(&self) -> f64 {
        self.cost.amounts().next_back().map_or(0.0, |(_, amount)| amount as f64)
    }
}

impl Report {
    /// The titles of the columns that [`cells`](Self::cells) fills.
    fn titles(&self) -> Vec<&'static str> {
        let units = self.total.cost.amounts().map(|(unit, _)| unit);
        let place = self.gpu.as_ref().map(|_| "ran on");
        units.chain(["share", "MACs", "per MAC", "bytes in", "bytes out"]).chain(place).collect()
    }

    fn share(&self, row: &Row) -> f64 {
        100.0 * row.time() / self.total.time().max(1.0)
    }

    fn cells(&self, row: &Row) -> Vec<String> {
        let Work { macs, bytes_read, bytes_written } = row.work;
        let [macs, per_mac] = match macs {
            0 => Default::default(),
            _ => [grouped(macs), format!("{:.2}", row.time() / macs as f64)],
        };
        let share = format!("{:.1}%", self.share(row));
        let amounts = row.cost.amounts().map(|(_, amount)| grouped(amount));
        let place = self.gpu.as_ref().map(|_| match row.delegated {
            0 => "CPU".to_owned(),
            delegated if delegated == row.calls => "GPU".to_owned(),
            _ => "both".to_owned(),
        });
        let bytes = [bytes_read, bytes_written].map(grouped);
        amounts.chain([share, macs, per_mac]).chain(bytes).chain(place).collect()
    }

    /// Where the figures come from.
    fn source(&self) -> String {
        match (self.board, self.total.cost.cycles) {
            _ if let Some(adapter) = &self.gpu => format!(
                "Times are of a second run with {adapter}; each includes reading the results back."
            ),
            _ if let Some(chip) = self.chip => match self.counter {
                Some(counter) => format!("Cycles are counted by the {counter} of {chip}."),
                None => format!("{chip} has neither a cycle counter nor SysTick."),
            },
            ("host", _) => "Times are of one run on the host.".to_owned(),
            (board, None) => format!("Instructions are counted on an emulated {board}."),
            (board, Some(_)) => format!(
                "Instructions are counted on an emulated {board}; cycles are estimated from them."
            ),
        }
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let line = |(index, name), cells| [vec![index, name], cells].concat();
        let titles = self.titles().into_iter().map(str::to_owned).collect();
        let mut lines = vec![line(("#".to_owned(), "operator".to_owned()), titles)];
        let steps = self.steps.iter();
        lines.extend(steps.map(|step| line(step.label(), self.cells(&step.row))));
        lines.push(line((String::new(), "total".to_owned()), self.cells(&self.total)));

        let width =
            |column| lines.iter().filter_map(|line| line.get(column)).map(String::len).max();
        let widths: Vec<_> = (0..).map_while(width).collect();
        let is_labelled = self.steps.iter().any(|step| !step.origin.to_string().is_empty());
        let title = if is_labelled { "module (scale, zero point)" } else { "" };
        let origins = self.steps.iter().map(|step| step.origin.to_string());
        let mut origins = [title.to_owned()].into_iter().chain(origins);
        for line in &lines {
            let cells = line.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                if column == 1 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            });
            let origin = origins.next().filter(|origin| !origin.is_empty());
            writeln!(out, "{}", cells.chain(origin).collect::<Vec<_>>().join("  "))?;
        }
        writeln!(out, "{} bytes of RAM. {}", grouped(self.ram_bytes as u64), self.source())
    }
}

/// Gathers a [`Report`] as the instructions run.
pub struct Recorder<'a> {
    program: Program<'a>,
    method: MethodInfo<'a>,
    shapes: Shapes<'a>,
    origins: Origins<'a>,
    /// The steps that the chain which is running has left, the next one last.
    pending: Vec<(&'a StepRecord, &'a LayerRecord)>,
    steps: BTreeMap<(u32, Option<u16>), Step>,
    total: Row,
}

impl<'a> Recorder<'a> {
    pub fn new(program: Program<'a>, method: MethodInfo<'a>, inputs: &[Owned]) -> Self {
        let mut shapes = Shapes::new(program, method);
        shapes.update(method.input_values(), inputs);
        Self {
            program,
            method,
            shapes,
            origins: Origins::new(program, method),
            pending: Vec::new(),
            steps: BTreeMap::new(),
            total: Row::default(),
        }
    }

    pub fn record(&mut self, stepped: &Stepped) {
        let index = stepped.index;
        // A method with no instructions takes one step too.
        if index >= self.method.instruction_count() {
            return;
        }
        if let Some(chain) =
            chain_at(&self.program, &self.method, index).filter(|_| self.pending.is_empty())
        {
            self.pending.extend(chain.steps(0));
            self.pending.reverse();
        }
        let band = self.pending.pop();
        let work = band.map(|(step, layer)| Work::of_step(step, layer)).unwrap_or_else(|| {
            self.shapes.update(&results(&self.method, index), &stepped.results);
            self.shapes.work(index)
        });
        let layer = band.map(|(step, _)| step.layer);
        let step = self.steps.entry((index, layer)).or_insert_with(|| Step {
            index,
            operator: instruction_name(&self.method, index),
            layer,
            kind: band.and_then(|(_, layer)| Some(layer.kind()?.name())),
            output: match band {
                Some((step, layer)) => format!(
                    "{}{:?}",
                    layer.dtypes()[1].name(),
                    layer.written(&StepRecord { first_row: 0, rows: layer.rows[1], ..*step })
                ),
                None => stepped.results.iter().map(Owned::type_name).collect::<Vec<_>>().join(", "),
            },
            origin: self.origins.of(index, layer),
            row: Row::default(),
        });
        step.row.add(stepped, work);
        self.total.add(stepped, work);
    }

    pub fn finish(
        self,
        file: String,
        board: Option<Board>,
        counter: Option<&'static str>,
        gpu: Option<String>,
        ram_bytes: usize,
    ) -> Report {
        Report {
            file,
            method: self.method.name().to_owned(),
            board: board.map_or("host", |board| board.name),
            chip: board.and_then(|board| board.chip),
            counter,
            gpu,
            ram_bytes,
            total: self.total,
            steps: self.steps.into_values().collect(),
            buffers: arena::buffers(&self.program, &self.method),
        }
    }
}

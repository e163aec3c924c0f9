//! Times the GPU delegate against the CPU kernels, from inputs on the host to outputs on the host.

mod cases;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use cases::{CALLS, CASES, Input, Work};
use clap::Parser;
use rushlight::delegate::{Gpu, GpuActivity};
use rushlight::{Bundle, Method, Result, TensorInfo, TensorRef, Tolerance, Value};
use rushlight_tests::{read, with_instance};

#[derive(Parser)]
struct Options {
    /// Bundles (.bpte) to time beside the single operators, each on its first case
    bundles: Vec<PathBuf>,
    /// The elements that the single operators take; a product or a convolution takes fewer
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(i32).range(1024..=1 << 25))]
    elements: i32,
    /// Of the single operators, time only those with this in their names
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
    /// The most executions to take the fastest of; there are fewer once they have taken two seconds
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// A method and its inputs.
struct Job<'a> {
    name: &'a str,
    program: &'a [u8],
    method: &'a str,
    inputs: &'a [Value<'a>],
    least_work: Option<Work>,
}

/// One execution.
#[derive(Clone, Copy)]
struct Sample {
    time: Duration,
    /// The instance's activity before and after it.
    activity: [GpuActivity; 2],
}

impl Sample {
    fn milliseconds(&self) -> f64 {
        self.time.as_secs_f64() * 1e3
    }

    fn transfer_milliseconds(&self) -> f64 {
        let [before, after] = self.activity;
        (after.transfer_time - before.transfer_time).as_secs_f64() * 1e3
    }

    fn count(&self, of: fn(&GpuActivity) -> u64) -> u64 {
        of(&self.activity[1]) - of(&self.activity[0])
    }

    /// How many of its instructions ran on the GPU.
    fn share(&self) -> String {
        let all = self.count(|it| it.delegated + it.on_cpu);
        format!("{} of {all}", self.count(|it| it.delegated))
    }
}

/// Executions stop once they have taken this long. The CPU needs many seconds to sort 10 million elements.
const ENOUGH: Duration = Duration::from_secs(2);

impl Job<'_> {
    fn execute(&self, method: &mut Method<'_, '_>) -> Result<Sample> {
        for (index, input) in self.inputs.iter().enumerate() {
            method.set_value(index, *input)?;
        }
        let (before, start) = (method.gpu_activity().unwrap_or_default(), Instant::now());
        method.execute()?;
        let (time, after) = (start.elapsed(), method.gpu_activity().unwrap_or_default());
        Ok(Sample { time, activity: [before, after] })
    }

    /// The fastest of at most `runs` executions.
    fn fastest(&self, method: &mut Method<'_, '_>, runs: u32) -> Result<Sample> {
        let (start, mut fastest) = (Instant::now(), self.execute(method)?);
        for _ in (1..runs).take_while(|_| start.elapsed() < ENOUGH) {
            fastest = std::cmp::min_by_key(fastest, self.execute(method)?, |it| it.time);
        }
        Ok(fastest)
    }

    /// As [`fastest`](Self::fastest), on `gpu`. The outputs must be those of `reference`.
    fn fastest_on(&self, gpu: &Gpu, reference: &Method<'_, '_>, runs: u32) -> Result<Sample> {
        with_instance(self.program, |instance| {
            instance.use_gpu(gpu)?;
            let mut method = instance.method(self.method)?;
            // This one compiles pipelines and sends weights. It is the one to check, as state changes.
            let first = self.execute(&mut method)?;
            let (expected, found) = (reference.outputs()?, method.outputs()?);
            for index in 0..expected.len() {
                let (expected, found) = (expected.value(index)?, found.value(index)?);
                let verdict = Tolerance::new(1e-3, 1e-4).compare(&expected, &found);
                assert_eq!(verdict, Ok(()), "{}, output {index}", self.name);
            }
            let is_final = first.time > ENOUGH && first.count(|it| it.delegated) == 0;
            if is_final { Ok(first) } else { self.fastest(&mut method, runs) }
        })
    }

    /// The times on the CPU, with all that the GPU can take, and with what it chooses.
    fn measure(&self, gpu: &Gpu, runs: u32) -> Result<[Sample; 3]> {
        with_instance(self.program, |instance| {
            let mut on_cpu = instance.method(self.method)?;
            let first = self.execute(&mut on_cpu)?;
            let forced = self.fastest_on(&gpu.clone().with_threshold(0), &on_cpu, runs)?;
            let chosen = self.fastest_on(gpu, &on_cpu, runs)?;
            let cpu = if first.time > ENOUGH { first } else { self.fastest(&mut on_cpu, runs)? };
            Ok([cpu, forced, chosen])
        })
    }

    fn report(&self, gpu: &Gpu, runs: u32) -> Result<()> {
        let [cpu, forced, chosen] = self.measure(gpu, runs)?;
        let computing = forced.milliseconds() - forced.transfer_milliseconds();
        let moved = forced.count(|it| it.uploaded_bytes + it.downloaded_bytes);
        let cells = [
            self.name.to_owned(),
            format!("{:.2}", cpu.milliseconds()),
            format!("{:.2}", forced.milliseconds()),
            format!("{:.2}", forced.transfer_milliseconds()),
            match self.least_work {
                Some(Work::Bytes(bytes)) => format!("{:.1} GB/s", bytes / computing / 1e6),
                Some(Work::Operations(count)) => format!("{:.1} GFLOP/s", count / computing / 1e6),
                None => String::new(),
            },
            format!("{:.1}", moved as f64 / 1e6),
            forced.count(|it| it.dispatches).to_string(),
            forced.count(|it| it.round_trips).to_string(),
            format!("{:.2}", cpu.milliseconds() / forced.milliseconds()),
            forced.share(),
            format!("{:.2}", cpu.milliseconds() / chosen.milliseconds()),
            chosen.share(),
        ];
        println!("| {} |", cells.join(" | "));
        Ok(())
    }
}

const COLUMNS: [&str; 12] = [
    "Case",
    "CPU ms",
    "GPU ms",
    "of which transfer",
    "Rate of the rest",
    "MB moved",
    "Dispatches",
    "Round trips",
    "CPU / GPU",
    "On the GPU",
    "CPU / its choice",
    "On the GPU",
];

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let Options { bundles, elements, only, runs, .. } = Options::parse();
    let gpu = Gpu::new().map_err(|error| error.to_string())?;
    println!("{gpu}; {elements} elements; {CALLS} calls in each case with a rate\n");
    println!("| {} |\n|---|{}", COLUMNS.join(" | "), "--:|".repeat(COLUMNS.len() - 1));

    for (name, make) in CASES.iter().filter(|(name, _)| name.contains(&only)) {
        let (case, method) = (make(elements), "forward");
        let mut inputs = Vec::new();
        if let Some(Input { dtype, sizes, bytes }) = &case.input {
            let input =
                TensorInfo::new(*dtype, sizes).and_then(|it| TensorRef::from_bytes(it, bytes));
            inputs.push(input.map_err(rushlight::Error::from)?.into());
        }
        Job { name, program: &case.program, method, inputs: &inputs, least_work: case.least_work }
            .report(&gpu, runs)?;
    }
    for path in bundles {
        let (bytes, name) = (read(&path), path.file_stem().unwrap_or_default().to_string_lossy());
        let bundle = Bundle::parse(&bytes)?;
        let suite = bundle.suites().next().ok_or("the bundle has no cases")??;
        let case = suite.cases().next().ok_or("the bundle has no cases")??;
        let inputs = case.inputs().collect::<Result<Vec<_>>>()?;
        let (program, method) = (bundle.program(), suite.method());
        Job { name: &name, program, method, inputs: &inputs, least_work: None }
            .report(&gpu, runs)?;
    }
    Ok(())
}

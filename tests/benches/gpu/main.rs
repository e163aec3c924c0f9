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
    /// Of the single operators, time only those with this in their names; it may be repeated
    #[arg(long, default_value = "", hide_default_value = true)]
    only: Vec<String>,
    /// Leave out the CPU, which takes minutes at the largest sizes, and with it the check of the outputs
    #[arg(long)]
    gpu_only: bool,
    /// The most executions to take the fastest of; there are fewer once they have taken two seconds
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The seconds of executions on the GPU before those, since an idle card lowers its clock
    #[arg(long, default_value_t = 0.5)]
    warm_up: f64,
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

/// A method's executions on a GPU.
struct Trial {
    /// What `use_gpu` took, which includes any paces that it was the first to measure.
    choosing: Duration,
    /// This one sends weights, and compiles the pipelines that no earlier case has.
    first: Sample,
    fastest: Sample,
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

    /// As [`fastest`](Self::fastest), on `gpu`. The outputs must be those of any `reference`.
    fn trial(
        &self,
        gpu: &Gpu,
        reference: Option<&Method<'_, '_>>,
        options: &Options,
    ) -> Result<Trial> {
        with_instance(self.program, |instance| {
            let start = Instant::now();
            instance.use_gpu(gpu)?;
            let (choosing, mut method) = (start.elapsed(), instance.method(self.method)?);
            // The first execution is the one to check, as state changes.
            let first = self.execute(&mut method)?;
            if let Some(reference) = reference {
                let (expected, found) = (reference.outputs()?, method.outputs()?);
                for index in 0..expected.len() {
                    let (expected, found) = (expected.value(index)?, found.value(index)?);
                    let verdict = Tolerance::new(1e-3, 1e-4).compare(&expected, &found);
                    assert_eq!(verdict, Ok(()), "{}, output {index}", self.name);
                }
            }
            let (uses_gpu, start) = (first.count(|it| it.delegated) > 0, Instant::now());
            while uses_gpu && start.elapsed().as_secs_f64() < options.warm_up {
                self.execute(&mut method)?;
            }
            let is_final = first.time > ENOUGH && !uses_gpu;
            let fastest = if is_final { first } else { self.fastest(&mut method, options.runs)? };
            Ok(Trial { choosing, first, fastest })
        })
    }

    /// The cells of [`GPU_COLUMNS`].
    fn gpu_cells(&self, Trial { first, fastest, .. }: &Trial) -> Vec<String> {
        let computing = fastest.milliseconds() - fastest.transfer_milliseconds();
        let moved = fastest.count(|it| it.uploaded_bytes + it.downloaded_bytes);
        vec![
            self.name.to_owned(),
            format!("{:.0}", first.milliseconds()),
            format!("{:.3}", fastest.milliseconds()),
            format!("{:.3}", fastest.transfer_milliseconds()),
            match self.least_work {
                Some(Work::Bytes(bytes)) => format!("{:.1} GB/s", bytes / computing / 1e6),
                Some(Work::Operations(count)) => format!("{:.1} GFLOP/s", count / computing / 1e6),
                None => String::new(),
            },
            format!("{:.1}", moved as f64 / 1e6),
            fastest.count(|it| it.dispatches).to_string(),
            fastest.count(|it| it.round_trips).to_string(),
            fastest.share(),
        ]
    }

    /// Times it with all that the GPU can take; then with what the delegate chooses, and on the CPU.
    fn cells(&self, gpu: &Gpu, options: &Options) -> Result<Vec<String>> {
        let greedy = &gpu.clone().with_threshold(0);
        if options.gpu_only {
            return Ok(self.gpu_cells(&self.trial(greedy, None, options)?));
        }
        with_instance(self.program, |instance| {
            let mut on_cpu = instance.method(self.method)?;
            let first = self.execute(&mut on_cpu)?;
            let forced = self.trial(greedy, Some(&on_cpu), options)?;
            let chosen = self.trial(gpu, Some(&on_cpu), options)?;
            let cpu =
                if first.time > ENOUGH { first } else { self.fastest(&mut on_cpu, options.runs)? };
            let mut cells = self.gpu_cells(&forced);
            cells.extend([
                format!("{:.3}", cpu.milliseconds()),
                format!("{:.2}", cpu.milliseconds() / forced.fastest.milliseconds()),
                format!("{:.2}", cpu.milliseconds() / chosen.fastest.milliseconds()),
                chosen.fastest.share(),
                chosen.choosing.as_millis().to_string(),
            ]);
            Ok(cells)
        })
    }

    fn report(&self, gpu: &Gpu, options: &Options) -> Result<()> {
        self.cells(gpu, options).map(|cells| println!("| {} |", cells.join(" | ")))
    }
}

const GPU_COLUMNS: &[&str] = &[
    "Case",
    "First ms",
    "GPU ms",
    "of which transfer",
    "Rate of the rest",
    "MB moved",
    "Dispatches",
    "Round trips",
    "On the GPU",
];
const CPU_COLUMNS: &[&str] =
    &["CPU ms", "CPU / GPU", "CPU / its choice", "On the GPU by choice", "Choosing ms"];

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let options @ Options { bundles, elements, only, gpu_only, .. } = &Options::parse();
    let start = Instant::now();
    let gpu = Gpu::new().map_err(|error| error.to_string())?;
    let opening = start.elapsed().as_millis();
    println!(
        "{gpu}, opened in {opening} ms; {elements} elements; {CALLS} calls in each case with a rate\n"
    );
    let columns = [GPU_COLUMNS, if *gpu_only { &[] } else { CPU_COLUMNS }].concat();
    println!("| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));

    for (name, make) in CASES.iter().filter(|(name, _)| only.iter().any(|it| name.contains(it))) {
        let (case, method) = (make(*elements), "forward");
        let mut inputs = Vec::new();
        if let Some(Input { dtype, sizes, bytes }) = &case.input {
            let input =
                TensorInfo::new(*dtype, sizes).and_then(|it| TensorRef::from_bytes(it, bytes));
            inputs.push(input.map_err(rushlight::Error::from)?.into());
        }
        Job { name, program: &case.program, method, inputs: &inputs, least_work: case.least_work }
            .report(&gpu, options)?;
    }
    for path in bundles {
        let (bytes, name) = (read(path), path.file_stem().unwrap_or_default().to_string_lossy());
        let bundle = Bundle::parse(&bytes)?;
        let suite = bundle.suites().next().ok_or("the bundle has no cases")??;
        let case = suite.cases().next().ok_or("the bundle has no cases")??;
        let inputs = case.inputs().collect::<Result<Vec<_>>>()?;
        let (program, method) = (bundle.program(), suite.method());
        Job { name: &name, program, method, inputs: &inputs, least_work: None }
            .report(&gpu, options)?;
    }
    Ok(())
}

//! Times the GPU delegate against the CPU kernels, from inputs on the host to outputs on the host.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Parser;
use rushlight::delegate::Gpu;
use rushlight::{Bundle, Instance, Method, Result, TensorRef, Tolerance, Value};
use rushlight_compiler::{AlignedBytes, Argument, DType, ProgramBuilder, Tensor};
use rushlight_tests::{read, with_instance};

#[derive(Parser)]
struct Options {
    /// Bundles (.bpte) to time beside the single operators, each on its first case
    bundles: Vec<PathBuf>,
    /// The elements that the single operators take; a product or a convolution takes fewer
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(i32).range(1024..=1 << 24))]
    elements: i32,
    /// Executions to take the fastest of, after one that compiles pipelines and sends weights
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
    /// The bytes that its calls read and write on the device, if its speed is that of memory.
    traffic: Option<f64>,
}

impl Job<'_> {
    /// Executes the method. Gives the time, and how much of it went into transfers.
    fn time(&self, method: &mut Method<'_, '_>) -> Result<[Duration; 2]> {
        for (index, input) in self.inputs.iter().enumerate() {
            method.set_value(index, *input)?;
        }
        let (before, start) = (method.gpu_activity().unwrap_or_default(), Instant::now());
        method.execute()?;
        let (elapsed, after) = (start.elapsed(), method.gpu_activity().unwrap_or_default());
        Ok([elapsed, after.transfer_time - before.transfer_time])
    }

    /// The times on the CPU and on the GPU, whose outputs must agree.
    fn time_both(
        &self,
        on_cpu: &mut Instance<'_>,
        on_gpu: &mut Instance<'_>,
    ) -> Result<[[Duration; 2]; 2]> {
        let (mut on_cpu, mut on_gpu) = (on_cpu.method(self.method)?, on_gpu.method(self.method)?);
        let times = [self.time(&mut on_cpu)?, self.time(&mut on_gpu)?];
        let (expected, found) = (on_cpu.outputs()?, on_gpu.outputs()?);
        for index in 0..expected.len() {
            let verdict =
                Tolerance::new(1e-3, 1e-4).compare(&expected.value(index)?, &found.value(index)?);
            assert_eq!(verdict, Ok(()), "{}, output {index}", self.name);
        }
        Ok(times)
    }

    /// The fastest of so many `runs` on each side, in milliseconds, and the instructions of one on the GPU.
    fn fastest(&self, gpu: &Gpu, runs: u32) -> Result<([[f64; 2]; 2], String)> {
        with_instance(self.program, |on_cpu| {
            with_instance(self.program, |on_gpu| {
                on_gpu.use_gpu(gpu)?;
                let times = (0..=runs).map(|_| self.time_both(on_cpu, on_gpu));
                let times = times.collect::<Result<Vec<_>>>()?;
                let fastest = [0, 1].map(|side| {
                    let fastest = times[1..].iter().map(|run| run[side]).min().unwrap_or_default();
                    fastest.map(|time| time.as_secs_f64() * 1e3)
                });
                let activity = on_gpu.gpu_activity().unwrap_or_default();
                let [there, all] = [activity.delegated, activity.delegated + activity.on_cpu]
                    .map(|count| count / u64::from(runs + 1));
                Ok((fastest, format!("{there} of {all}")))
            })
        })
    }

    /// Prints the times with all that the GPU can take, and then with what it chooses to.
    fn report(&self, gpu: &Gpu, runs: u32) -> Result<()> {
        let ([[cpu, _], [forced, transfer]], most) =
            self.fastest(&gpu.clone().with_threshold(0), runs)?;
        let ([[beside, _], [chosen, _]], share) = self.fastest(gpu, runs)?;
        let rate = self.traffic.map(|bytes| format!("{:.1}", bytes / (forced - transfer) / 1e6));
        let (name, rate, ratios) =
            (self.name, rate.unwrap_or_default(), [cpu / forced, beside / chosen]);
        println!(
            "| {name} | {cpu:.2} | {forced:.2} | {transfer:.2} | {rate} | {:.2} | {most} | {:.2} | {share} |",
            ratios[0], ratios[1]
        );
        Ok(())
    }
}

/// The calls in each program of [`resident`]. They share one round trip.
const CALLS: i32 = 16;

/// A program that calls `operator` again and again on constants, which stay on the device, and returns
/// one element of the last result.
fn resident(
    operator: &str,
    operands: &[&[i32]],
    flags: &[&dyn Argument],
    out: &[i32],
) -> AlignedBytes {
    let (mut program, mut random) = (ProgramBuilder::new(), fastrand::Rng::with_seed(1));
    let forward = program.method("forward");
    let operands = Vec::from_iter(operands.iter().map(|sizes| {
        let values = (0..sizes.iter().product()).map(|_: i32| random.f32());
        forward.value(Tensor::of(sizes, &Vec::from_iter(values)))
    }));
    let operands = operands.iter().map(|it| it as &dyn Argument);
    let arguments = Vec::from_iter(operands.chain(flags.iter().copied()));
    let mut result = forward.tensor(Tensor::new(DType::F32, out));
    (0..CALLS).for_each(|_| forward.call(operator, &arguments, &[result]));
    for rank in (0..out.len()).rev() {
        let rest = Tensor::new(DType::F32, &out[out.len() - rank..]);
        result = forward.compute("aten::select_copy.int_out", &[&result, &0, &0], rest);
    }
    forward.output(result);
    program.build()
}

/// Operators on floats that lie on the device: each one's name, program, and elements read and written.
fn on_the_device(len: i32) -> Vec<(&'static str, AlignedBytes, Option<i32>)> {
    let (rows, side) = (len / 1024, (len / 40).isqrt());
    let (matrix, square, image) = ([rows, 1024], [side; 2], [1, 32, side / 8 + 1, side / 8 + 1]);
    let sum = |dim: i64, out| {
        resident("aten::sum.IntList_out", &[&matrix], &[&[dim], &false, &()], &[out])
    };
    let window: [&dyn Argument; _] = [&(), &[1, 1], &[1, 1], &[1, 1], &false, &[0, 0], &1];
    let (all, filter) = (Some(rows * 1024), [32, 32, 3, 3]);
    vec![
        ("sum of each row", sum(1, rows), all),
        ("sum of each column", sum(0, 1024), all),
        (
            "add a row to each",
            resident("aten::add.out", &[&matrix, &[1024]], &[&1], &matrix),
            all.map(|it| 2 * it),
        ),
        (
            "repeat a row",
            resident("aten::repeat.out", &[&[1, 1024]], &[&[i64::from(rows), 1]], &matrix),
            all,
        ),
        ("matrix product", resident("aten::mm.out", &[&square, &square], &[], &square), None),
        (
            "3x3 convolution",
            resident("aten::convolution.out", &[&image, &filter], &window, &image),
            None,
        ),
    ]
}

/// A program that calls `operator` on `len` integers, then `flags`.
fn call(operator: &str, len: i32, flags: &[&dyn Argument], outputs: &[Tensor]) -> AlignedBytes {
    let mut program = ProgramBuilder::new();
    let forward = program.method("forward");
    let input = forward.input(Tensor::new(DType::I32, &[len]));
    let outputs: Vec<_> = outputs.iter().map(|output| forward.tensor(output.clone())).collect();
    forward.call(operator, &[&[&input as &dyn Argument], flags].concat(), &outputs);
    outputs.into_iter().for_each(|output| forward.output(output));
    program.build()
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let Options { bundles, elements: len, runs, .. } = Options::parse();
    let gpu = Gpu::new().map_err(|error| error.to_string())?;
    println!("{gpu}; {len} elements; {CALLS} calls in each case of floats\n");
    println!(
        "| Case | CPU ms | GPU ms | of which transfer | GB/s of the rest | CPU / GPU | On the GPU | CPU / its choice | On the GPU |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");

    let [values, indices] =
        [DType::I32, DType::I64].map(|dtype| Tensor::new(dtype, &[len]).dynamic());
    let unique = |wanted: bool| {
        let other = if wanted { indices.clone() } else { Tensor::new(DType::I64, &[0]) };
        let outputs = [values.clone(), other.clone(), other];
        call("aten::_unique2.out", len, &[&true, &wanted, &wanted], &outputs)
    };
    let sort = call("aten::sort.values", len, &[&0, &false], &[values.clone(), indices.clone()]);
    let cases = [
        ("unique, any values", unique(false), i32::MIN..=i32::MAX),
        ("unique, 1,000 values", unique(false), 1..=1000),
        ("unique with inverse and counts, any values", unique(true), i32::MIN..=i32::MAX),
        ("sort with indices, any values", sort, i32::MIN..=i32::MAX),
    ];
    for (name, program, range) in cases {
        let mut rng = fastrand::Rng::with_seed(1);
        let (data, sizes): (Vec<_>, _) =
            ((0..len).map(|_| rng.i32(range.clone())).collect(), [len as u32]);
        let inputs = [TensorRef::new(&data, &sizes).map_err(rushlight::Error::from)?.into()];
        Job { name, program: &program, method: "forward", inputs: &inputs, traffic: None }
            .report(&gpu, runs)?;
    }
    for (name, program, elements) in on_the_device(len) {
        let traffic = elements.map(|count| 4.0 * f64::from(CALLS) * f64::from(count));
        Job { name, program: &program, method: "forward", inputs: &[], traffic }
            .report(&gpu, runs)?;
    }
    for path in bundles {
        let (bytes, name) = (read(&path), path.file_stem().unwrap_or_default().to_string_lossy());
        let bundle = Bundle::parse(&bytes)?;
        let suite = bundle.suites().next().ok_or("the bundle has no cases")??;
        let case = suite.cases().next().ok_or("the bundle has no cases")??;
        let inputs = case.inputs().collect::<Result<Vec<_>>>()?;
        let job = Job {
            name: &name,
            program: bundle.program(),
            method: suite.method(),
            inputs: &inputs,
            traffic: None,
        };
        job.report(&gpu, runs)?;
    }
    Ok(())
}

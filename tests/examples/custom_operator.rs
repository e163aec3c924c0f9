//! Adds an operator of the caller's own to the built-in ones.
//!
//! `cargo run -p rushlight-tests --example custom_operator`

use rushlight::ops::{self, Call, Kind, Operator};
use rushlight::tensor::{DType, DTypes};
use rushlight::{Arena, Loader, Program, kernels, operators};
use rushlight_compiler::{ProgramBuilder, Tensor};

/// `audio::preemphasis.out(Tensor signal, float factor, *, Tensor(a!) out)`
const PREEMPHASIS: Operator =
    Operator::new("audio::preemphasis.out", &[Kind::Tensor, Kind::Float, Kind::Out], preemphasis);

const BUILT_IN: &[Operator] = operators![DTypes::of(&[DType::F32]); "aten::relu.out"];

/// Checks the arguments, sizes the output, then computes. The file is untrusted here too.
fn preemphasis(call: &mut Call<'_>) -> ops::Result<()> {
    let (signal, factor) = (call.tensor(0)?.view::<f32>()?, call.float(1)? as f32);
    kernels::Error::ShapeMismatch.unless(signal.shape().rank() == 1)?;
    let earlier = [0.0].into_iter().chain(signal.iter());
    let filtered = signal.iter().zip(earlier).map(|(now, earlier)| now - factor * earlier);
    call.out(signal.shape())?.view_mut()?.fill_from(filtered);
    Ok(())
}

fn filter(signal: &[f32; 4]) -> rushlight::Result<Vec<f32>> {
    // PyTorch exports such a call for an operator that `torch.library` defines.
    let mut builder = ProgramBuilder::new();
    let (method, samples) = (builder.method("forward"), Tensor::new(DType::F32, &[4]));
    let x = method.input(samples.clone());
    let x = method.compute(PREEMPHASIS.name(), &[&x, &0.5], samples.clone());
    let x = method.compute("aten::relu.out", &[&x], samples);
    method.output(x);
    let (bytes, mut arena) = (builder.build(), Arena::<256>::new());

    let loader = Loader::new(Program::parse(&bytes)?, BUILT_IN).custom_operators(&[PREEMPHASIS]);
    let mut model = loader.load(&mut arena)?;
    let mut forward = model.method("forward")?;
    forward.set_input(0, signal)?;
    Ok(forward.execute()?.get(0)?.to_vec())
}

fn main() -> rushlight::Result<()> {
    println!("{:?}", filter(&[2.0, 4.0, 1.0, 3.0])?);
    Ok(())
}

#[test]
fn the_operator_runs_beside_a_built_in_one() {
    assert_eq!(filter(&[2.0, 4.0, 1.0, 3.0]), Ok(vec![2.0, 3.0, 0.0, 2.5]));
}

//! Serves a backend that part of a program was lowered to.
//!
//! `cargo run -p rushlight-tests --example delegate`

use rushlight::delegate::{Delegate, Payload};
use rushlight::ops::{self, Call};
use rushlight::tensor::DType;
use rushlight::{Arena, ErrorKind, Loader, Program};
use rushlight_compiler::{ProgramBuilder, Tensor};

/// Stands for an accelerator that maps bytes through a table, which its exporter has compiled.
struct LookupUnit;

impl LookupUnit {
    /// The payload comes from the file, so it is checked before use.
    fn table<'a>(payload: &Payload<'a>) -> ops::Result<&'a [u8; 256]> {
        payload.bytes().try_into().map_err(|_| ErrorKind::DelegateFailed)
    }
}

impl Delegate for LookupUnit {
    fn backend(&self) -> &str {
        "LookupUnit"
    }

    fn outputs(&self, payload: &Payload<'_>) -> ops::Result<usize> {
        Self::table(payload).map(|_| 1)
    }

    fn execute(&self, payload: &Payload<'_>, call: &mut Call<'_>) -> ops::Result<()> {
        let (table, input) = (Self::table(payload)?, call.tensor(0)?.view::<u8>()?);
        let mapped = input.iter().map(|byte| table[usize::from(byte)]);
        call.out(input.shape())?.view_mut()?.fill_from(mapped);
        Ok(())
    }
}

fn look_up(table: &[u8], pixels: &[u8; 3]) -> rushlight::Result<Vec<u8>> {
    // ExecuTorch's `to_backend` exports such a call.
    let mut builder = ProgramBuilder::new();
    let (method, row) = (builder.method("forward"), Tensor::new(DType::U8, &[3]));
    let (input, output) = (method.input(row.clone()), method.tensor(row));
    method.delegate("LookupUnit", table, &[&input, &output]);
    method.output(output);
    let (bytes, mut arena) = (builder.build(), Arena::<256>::new());

    let loader = Loader::new(Program::parse(&bytes)?, &[]).delegates(&[&LookupUnit]);
    let mut model = loader.load(&mut arena)?;
    let mut forward = model.method("forward")?;
    forward.set_input(0, pixels)?;
    Ok(forward.execute()?.get(0)?.to_vec())
}

fn negative() -> Vec<u8> {
    (0..=255).rev().collect()
}

fn main() -> rushlight::Result<()> {
    println!("{:?}", look_up(&negative(), &[0, 55, 255])?);
    Ok(())
}

#[test]
fn the_delegate_runs_its_part() {
    assert_eq!(look_up(&negative(), &[0, 55, 255]), Ok(vec![255, 200, 0]));
}

#[test]
fn the_delegate_refuses_a_damaged_payload() {
    let error = look_up(&negative()[1..], &[0; 3]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DelegateFailed);
}

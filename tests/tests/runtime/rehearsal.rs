//! What the fixed shapes of a file rule out is found on the host, with no input.

use rushlight::{Bundle, Program};
use rushlight_compiler::{Argument, selection};
use rushlight_tests::{fixture, read};

use crate::*;

fn rehearse(bytes: &[u8]) -> std::result::Result<(), String> {
    selection::rehearse(&Program::parse(bytes).unwrap(), &[])
}

#[test]
fn a_call_that_no_input_can_save_is_named() {
    type Write = fn(&mut MethodBuilder, ValueId) -> ValueId;
    let cases: [(Write, &str); 4] = [
        (|method, x| add(method, x, x, floats(&[3, 2])), "shape of the result"),
        (|method, x| method.compute("aten::mm.out", &[&x, &x], floats(&[2, 3])), "do not fit"),
        (
            |method, x| method.compute("aten::_softmax.out", &[&x, &2, &false], floats(&[2, 3])),
            "dimension number",
        ),
        (
            |method, x| {
                let arguments: [&dyn Argument; 6] = [&x, &0.5, &0, &-128, &300, &1];
                let out = Tensor::new(DType::I8, &[2, 3]);
                method.compute("cortex_m::quantize_per_tensor.out", &arguments, out)
            },
            "quantization parameter",
        ),
    ];
    for (write, cause) in cases {
        let bytes = program(|method| {
            let x = method.input(floats(&[2, 3]));
            let x = add(method, x, x, floats(&[2, 3]));
            let y = write(method, x);
            method.output(y);
        });
        let message = rehearse(&bytes).unwrap_err();
        assert!(message.contains("instruction 1") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_call_that_fails_only_on_zeros_passes() {
    let bytes = program(|method| {
        let longs = |size| Tensor::new(DType::I64, &[size]);
        let x = method.input(longs(2));
        method.compute("aten::floor_divide.out", &[&x, &x], longs(2));
        method.compute("aten::repeat_interleave.Tensor_out", &[&x, &5], longs(5));
    });
    assert_eq!(rehearse(&bytes), Ok(()));
}

#[test]
fn every_fixture_that_runs_passes() {
    for folder in ["conformance", "features", "int8", "onnx_nodes"] {
        for entry in std::fs::read_dir(fixture(folder)).unwrap() {
            let path = entry.unwrap().path();
            if let Ok(bundle) = Bundle::parse(&read(&path)) {
                assert_eq!(rehearse(bundle.program()), Ok(()), "{}", path.display());
            }
        }
    }
}

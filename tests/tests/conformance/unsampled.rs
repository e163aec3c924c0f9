//! The operators that PyTorch gives no fixture for: those that work in place, those whose result is
//! not specified, and `allclose`, which only ExecuTorch has in this form.

use rushlight::tensor::{Bool, Element};
use rushlight_compiler::{Argument, DType, MethodBuilder, ProgramBuilder, Tensor, ValueId};
use rushlight_tests::with_instance;

pub const OPERATORS: [&str; 7] = [
    "aten::allclose.out",
    "aten::copy_",
    "aten::index_put_",
    "aten::empty.out",
    "dim_order_ops::_empty_dim_order.out",
    "aten::rand.out",
    "aten::randn.out",
];

/// The row-major elements of what `build` computes, which must not depend on the dim order that it
/// is given for its matrices.
fn result<T: Element>(build: impl Fn(&mut MethodBuilder, &[u8]) -> ValueId) -> Vec<T> {
    let [rows, columns] = [[0, 1], [1, 0]].map(|order| {
        let mut program = ProgramBuilder::new();
        let forward = program.method("forward");
        let output = build(forward, &order);
        forward.output(output);
        with_instance(&program.build(), |instance| {
            let mut forward = instance.method("forward")?;
            let rushlight::Value::Tensor(tensor) = forward.execute()?.value(0)? else { panic!() };
            Ok(Vec::from_iter(tensor.tensor()?.view::<T>()?.iter()))
        })
        .unwrap()
    });
    assert_eq!(rows, columns);
    rows
}

fn matrix(order: &[u8]) -> Tensor {
    Tensor::new(DType::F32, &[2, 3]).dim_order(order)
}

#[test]
fn copy_broadcasts_and_casts_in_place() {
    let found = result::<f32>(|method, order| {
        let state = method.tensor(matrix(order));
        let row = Tensor::of(&[3], &[1i8, 2, 3]);
        method.call_exactly("aten::copy_", &[&state, &row, &false, &state]);
        state
    });
    assert_eq!(found, [1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
}

#[test]
fn index_put_accumulates_in_place() {
    let found = result::<f32>(|method, order| {
        let state = method.tensor(matrix(order).data(&[1f32; 6]));
        let columns = method.value(Tensor::of(&[3], &[2i64, 0, -1]));
        let (indices, values) = ([None, Some(columns)], Tensor::of(&[2, 1], &[10f32, 20.0]));
        method.call_exactly("aten::index_put_", &[&state, &indices, &values, &true, &state]);
        state
    });
    assert_eq!(found, [11.0, 1.0, 21.0, 21.0, 1.0, 41.0]);
}

#[test]
fn empty_gives_zeros() {
    for operator in ["aten::empty.out", "dim_order_ops::_empty_dim_order.out"] {
        let found = result::<f32>(|method, order| {
            method.compute(operator, &[&[2, 3], &()], matrix(order).data(&[7f32; 6]))
        });
        assert_eq!(found, [0.0; 6]);
    }
}

#[test]
fn a_seed_gives_the_same_random_matrix_in_any_dim_order() {
    for operator in ["aten::rand.out", "aten::randn.out"] {
        let found =
            result::<f32>(|method, order| method.compute(operator, &[&[2, 3]], matrix(order)));
        assert!(found.windows(2).all(|pair| pair[0] != pair[1]), "{found:?}");
    }
}

#[test]
fn allclose_pairs_logical_elements() {
    for (last, equal_nan, close) in
        [(f32::NAN, true, true), (f32::NAN, false, false), (6.0, true, false)]
    {
        let found = result::<Bool>(|method, order| {
            let a = Tensor::of(&[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, f32::NAN]);
            let b = Tensor::of(&[2, 3], &[1.05, 2.0, 3.0, 4.0, 5.4, last]);
            let b = method.compute("aten::clone.out", &[&b, &()], matrix(order));
            let arguments: [&dyn Argument; 6] = [&a, &b, &0.1, &0.0, &equal_nan, &false];
            method.compute("aten::allclose.out", &arguments, Tensor::new(DType::Bool, &[1]))
        });
        assert_eq!(found, [Bool::from(close)]);
    }
}

//! The kernels that have workgroup memory, again and again on enough elements to fill a card. Its
//! threads meet in another order each time, so a missing barrier shows sooner or later.

use fastrand::Rng;
use rushlight_compiler::DType::{F32, I32, I64};
use rushlight_compiler::{Argument, Tensor};
use rushlight_tests::with_instance;

use crate::{EXACT, call, constant, gpu, room};

#[test]
fn every_execution_on_a_card_gives_what_the_cpu_does() {
    const SIDE: i32 = 1024;
    // A software device has only one order, and would take minutes.
    let Some(gpu) = gpu().filter(|gpu| !gpu.to_string().ends_with("in software")) else { return };
    let mut rng = Rng::with_seed(1);
    let integers = constant(&[SIDE * SIDE], || rng.i32(..) & !0xfff);
    // Small whole numbers, whose sums are the same in any order.
    let matrix = constant(&[SIDE, SIDE], || f32::from(rng.i8(-4..5)));
    let row = constant(&[1, SIDE], || f32::from(rng.i8(-4..5)));
    let grouped = [I32, I64, I64].map(|dtype| room(dtype, 1, SIDE * SIDE));
    let matrices = [F32, I64].map(|dtype| room(dtype, 2, SIDE * SIDE));
    let cases: [(_, &[&dyn Argument], &[Tensor]); _] = [
        ("aten::_unique2.out", &[&integers, &true, &true, &true], &grouped),
        ("aten::cumsum.out", &[&integers, &0, &()], &grouped[1..2]),
        ("aten::sort.values", &[&matrix, &1, &false], &matrices),
        ("aten::topk.values", &[&matrix, &20, &1, &true, &true], &matrices),
        ("aten::max.dim_max", &[&matrix, &1, &true], &matrices),
        ("aten::sum.IntList_out", &[&matrix, &[0], &true, &()], &matrices[..1]),
        ("aten::cumsum.out", &[&matrix, &0, &()], &matrices[..1]),
        ("aten::mm.out", &[&matrix, &matrix], &matrices[..1]),
        ("aten::mm.out", &[&row, &matrix], &matrices[..1]),
    ];
    for (operator, arguments, outputs) in cases {
        let program = call(operator, arguments, outputs);
        with_instance(&program, |reference| {
            let mut on_cpu = reference.method("forward")?;
            let expected = on_cpu.execute()?;
            with_instance(&program, |instance| {
                instance.use_gpu(gpu)?;
                let mut on_gpu = instance.method("forward")?;
                for _ in 0..30 {
                    let found = on_gpu.execute()?;
                    for index in 0..expected.len() {
                        let verdict = EXACT.compare(&expected.value(index)?, &found.value(index)?);
                        assert_eq!(verdict, Ok(()), "{operator}, output {index}");
                    }
                }
                assert_eq!(on_gpu.gpu_activity().unwrap().delegated, 30, "{operator}");
                Ok(())
            })
        })
        .unwrap();
    }
}

//! Each thing that a file can get wrong is refused at load, for its own reason.

use rushlight::ErrorKind::*;
use rushlight::kernels;

use crate::*;

#[test]
fn wrong_tensors_are_refused() {
    let cases = [
        (floats(&[-1]), TooLarge),
        (floats(&[65536, 65536]), TooLarge),
        (floats(&[1; 17]), Kernel(kernels::Error::RankTooLarge)),
        (floats(&[2, 2]).dim_order(&[0, 0]), Kernel(kernels::Error::InvalidDimOrder)),
        (floats(&[2, 2]).dim_order(&[0]), Kernel(kernels::Error::InvalidDimOrder)),
        (floats(&[1000]).data(&[0f32; 3]), ShortData),
        (floats(&[2]).at(1, 2), MisalignedTensor),
        (floats(&[2]).at(1, 60), OutsideBank),
        (floats(&[2]).at(0, 0), OutsideBank),
        (floats(&[2]).at(2, 0), OutsideBank),
        (floats(&[2]).at(1, 1 << 32), TooLarge),
    ];
    for (tensor, expected) in cases {
        let bytes = program(|method| {
            method.value(&tensor);
            method.memory_sizes(&[64]);
        });
        assert_eq!(refusal(&bytes).kind(), expected, "{tensor:?}");
    }
}

#[test]
fn wrong_instructions_are_refused() {
    type Write = fn(&mut MethodBuilder, ValueId);
    let cases: [(Write, ErrorKind); 13] = [
        (|method, _| method.output(ValueId(99)), BadIndex),
        (|method, _| _ = method.int_list(&[ValueId(-2)]), BadIndex),
        (|method, x| _ = method.int_list(&[x]), BadIndex),
        (|method, x| _ = add(method, x, ValueId(99), floats(&[3])), BadIndex),
        (|method, x| _ = method.jump_unless(x, 0), BadIndex),
        (|method, _| _ = method.jump_unless(true, 2), BadJump),
        (|method, x| _ = method.compute("aten::relu.out", &[&x, &x], floats(&[3])), ArgumentCount),
        (|method, _| _ = method.compute("aten::relu.out", &[&"x"], floats(&[3])), ArgumentKind),
        (|method, x| _ = add(method, x, x, floats(&[3]).at(1, 4)), Overlap),
        (|method, x| method.call("aten::tril.out", &[&x, &0], &[x]), Overlap),
        (|method, _| _ = method.input_value(offsets()), WriteToConstant),
        (
            |method, x| {
                let constant = method.value(offsets());
                method.move_value(x, constant);
            },
            WriteToConstant,
        ),
        (|method, _| method.memory_sizes(&[16; 9]), TooMany),
    ];
    for (number, (write, expected)) in cases.into_iter().enumerate() {
        let bytes = program(|method| {
            let x = method.input(floats(&[3]).at(1, 0));
            write(method, x);
        });
        assert_eq!(refusal(&bytes).kind(), expected, "case {number}");
    }
}

#[test]
fn a_list_that_is_shared_without_measure_is_refused() {
    let bytes = program(|method| {
        let (x, out) = (method.input(floats(&[1])), method.tensor(floats(&[2000])));
        let list = method.value(vec![x; 2000]);
        for _ in 0..2000 {
            method.call("aten::cat.out", &[&list, &0], &[out]);
        }
    });
    assert_eq!(refusal(&bytes).kind(), TooComplex);
}

#[test]
fn a_split_into_many_pieces_loads() {
    let bytes = program(|method| {
        let x = method.input(floats(&[2000]));
        let pieces: Vec<_> = (0..2000).map(|_| method.tensor(floats(&[]))).collect();
        let list = method.value(pieces);
        method.call("aten::unbind_copy.int_out", &[&x, &0], &[list]);
    });
    assert_eq!(with_instance(&bytes, |_| Ok(())), Ok(()));
}

#[test]
fn a_split_into_many_sizes_takes_linear_time() {
    const PIECES: usize = 50_000;
    let bytes = program(|method| {
        let (x, one) = (method.input(floats(&[PIECES as i32])), method.value(1));
        let (sizes, piece) = (method.int_list(&vec![one; PIECES]), method.tensor(floats(&[1])));
        let list = method.value(vec![piece; PIECES]);
        method.call("aten::split_with_sizes_copy.out", &[&x, &sizes, &0], &[list]);
        method.output(piece);
    });
    let input: Vec<_> = (1..=PIECES).map(|number| number as f32).collect();
    let last = with_instance(&bytes, |model| call(model, "forward", &input));
    assert_eq!(last, Ok(vec![PIECES as f32]));
}

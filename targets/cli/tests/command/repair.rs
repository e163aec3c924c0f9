use rushlight_compiler::{DType, ProgramBuilder, Tensor};

use crate::folder::{Folder, floats};

#[test]
fn a_view_in_the_wrong_order_is_repaired_as_the_file_is_opened() {
    let mut program = ProgramBuilder::new();
    program.as_exported();
    let forward = program.method("forward");
    let input = forward.input(Tensor::new(DType::F32, &[2, 2]).dim_order(&[1, 0]));
    let flat = forward.view(input, 0, Tensor::new(DType::F32, &[4]));
    forward.output(flat);
    let elements = [1.0, 2.0, 3.0, 4.0];
    forward.case(&[floats(&[2, 2], &elements)], &[floats(&[4], &elements)]);
    let folder = Folder::new();
    folder.write("view.bpte", program.build_bundle()).rushlight("verify view.bpte", 0);
    folder.rushlight("optimize view.bpte -o small.bpte", 0);
    folder.rushlight("verify small.bpte", 0);
}

#[test]
fn the_state_flag_decides_what_a_file_does_not_tell() {
    let mut program = ProgramBuilder::new();
    program.as_exported();
    for (name, total) in [("first", 1.0), ("second", 2.0)] {
        let (method, one) = (program.method(name), || Tensor::new(DType::F32, &[1]));
        let (state, input) = (method.tensor(one().at(2, 0)), method.input(one()));
        let sum = method.compute("aten::add.out", &[&state, &input, &1], one());
        method.call_exactly("aten::copy_", &[&state, &sum, &false, &state]);
        method.output(sum);
        method.case(&[floats(&[1], &[1.0])], &[floats(&[1], &[total])]);
    }
    let folder = Folder::new();
    folder.write("two.bpte", program.build_bundle());
    folder.rushlight("run two.bpte", 2).complains("--state shared");
    folder.rushlight("verify two.bpte --state separate", 1);
    folder.rushlight("verify two.bpte --state shared", 0);
    folder.rushlight("optimize two.bpte --state shared -o told.bpte", 0);
    folder.rushlight("verify told.bpte", 0);
}

//! The cases of scales that the [sweep](super::sweep) does not make.

use rushlight::format::checksum;

use super::edited::{FLOAT32, INT16, INT32, assert_refused, first, import, output, replace};
use super::fixture;
use crate::tflite::file::Model;

#[test]
fn scales_that_differ_by_float_rounding_give_the_same_program() {
    for (stem, name, tensor) in [
        ("layers_int8", "CONV_2D", 2),
        ("layers_int16", "FULLY_CONNECTED", 2),
        ("layers_int16", "AVERAGE_POOL_2D", 1),
    ] {
        let file = &fixture(&format!("{stem}.tflite"));
        let mut model = first(file, name);
        let before = import(&model).unwrap();
        let scales = &mut model.subgraphs[0].tensors[tensor].scales;
        scales.iter_mut().for_each(|scale| *scale = scale.next_up().next_up());
        let after = import(&model).unwrap();
        // Only the scale that is stored with an output's name changes, and the checksum with it.
        let pairs = before.iter().zip(after.iter()).skip(checksum::END);
        let changed = pairs.filter(|(a, b)| a != b).count();
        assert!(before.len() == after.len() && changed <= 2 * usize::from(tensor == 1), "{name}");
    }
}

#[test]
fn a_bias_that_cannot_be_rescaled_is_refused() {
    let file = &fixture("layers_int8.tflite");
    let mut model = first(file, "FULLY_CONNECTED");
    model.subgraphs[0].tensors[2].scales[0] *= 1e9;
    assert_refused(&model, "its bias is too large");
    model.subgraphs[0].tensors[2].data = None;
    model.subgraphs[0].inputs.push(2);
    assert_refused(&model, "its bias is computed while the model runs");
}

#[test]
fn weights_and_a_bias_may_be_computed_while_the_model_runs() {
    let file = &fixture("layers_int8.tflite");
    for name in ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"] {
        for tensor in [1, 2] {
            let mut model = first(file, name);
            let tensors = &model.subgraphs[0].tensors;
            let x =
                Vec::from_iter((0..tensors[0].count()).map(|at| (at * 37 % 200) as f64 - 100.0));
            let inputs = [x, tensors[tensor].elements().unwrap()];
            let expected = output(&model, &inputs[..1]);
            model.subgraphs[0].tensors[tensor].data = None;
            model.subgraphs[0].inputs.push(tensor);
            assert_eq!(output(&model, &inputs), expected, "{name}, input {tensor}");
        }
    }
}

#[test]
fn a_bias_without_a_scale_has_that_of_the_sums() {
    let file = &fixture("layers_int8.tflite");
    let mut model = first(file, "CONV_2D");
    let with_scales = import(&model).unwrap();
    for scales in [vec![], vec![0.0]] {
        model.subgraphs[0].tensors[2].scales = scales;
        assert!(import(&model).unwrap()[..] == with_scales[..]);
    }
}

#[test]
fn scales_along_another_dimension_than_the_channels_are_refused() {
    let file = &fixture("layers_int16.tflite");
    let mut model = first(file, "CONV_2D");
    model.subgraphs[0].tensors[1].quantized_dimension = 1;
    assert_refused(&model, "its weights have scales along another dimension");

    let file = &fixture("movement_int8.tflite");
    let mut model = first(file, "REVERSE_V2");
    for tensor in [0, 2] {
        let tensor = &mut model.subgraphs[0].tensors[tensor];
        (tensor.scales, tensor.quantized_dimension) = (vec![0.1, 0.2, 0.3, 0.4], 1);
    }
    assert_refused(&model, "several scales where one belongs");
}

#[test]
fn a_scale_that_a_lowering_does_not_read_is_refused() {
    const NEG: i32 = 59;
    let file = &fixture("functions_int8.tflite");
    let mut model = first(file, "ABS");
    replace(&mut model, "ABS", NEG);
    model.subgraphs[0].tensors.iter_mut().for_each(|tensor| tensor.type_code = INT32);
    assert_refused(
        &model,
        "NEG: it cannot apply the scale and the zero point of its int32 input 0",
    );
}

#[test]
fn int32_on_one_scale_is_added_as_it_is_stored() {
    let file = &fixture("pairs_int8.tflite");
    let mut model = first(file, "ADD");
    for tensor in &mut model.subgraphs[0].tensors {
        tensor.type_code = INT32;
        tensor.set_grid(0.25, 0);
    }
    assert_eq!(output(&model, &[vec![300.0; 48], vec![-7.0; 48]]), [293.0; 48]);
    model.subgraphs[0].tensors[1].scales[0] = 0.5;
    assert_refused(&model, "ADD: it cannot apply the scale");
}

#[test]
fn an_embedding_in_floats_takes_off_the_zero_point() {
    let file = &fixture("movement_int8.tflite");
    let mut model = first(file, "EMBEDDING_LOOKUP");
    let [_, table, rows] = &mut model.subgraphs[0].tensors[..] else { unreachable!() };
    table.set_elements(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    table.set_grid(0.5, 2);
    (rows.type_code, rows.scales) = (FLOAT32, vec![]);
    assert_eq!(output(&model, &[vec![1.0, 0.0, 0.0, 0.0]])[..6], [1.0, 1.5, 2.0, -0.5, 0.0, 0.5]);
}

#[test]
fn zeros_with_the_scale_zero_become_the_zero_point() {
    let file = &fixture("movement_int8.tflite");
    let mut model = first(file, "CONCATENATION");
    let [x, zeros, joined] = &mut model.subgraphs[0].tensors[..] else { unreachable!() };
    zeros.set_elements(&[0.0; 32]);
    for (tensor, scale, zero_point) in [(x, 0.1, 9), (zeros, 0.0, 0), (joined, 0.1, 9)] {
        tensor.set_grid(scale, zero_point);
    }
    model.subgraphs[0].inputs.truncate(1);
    assert_eq!(output(&model, &[vec![1.0; 32]])[..16], [[1.0; 8], [9.0; 8]].concat());
}

#[test]
fn a_variable_without_an_initial_value_starts_at_its_zero_point() {
    let file = &fixture("control_int8.tflite");
    let mut model = Model::parse(file).unwrap();
    // The first operator is the `CALL_ONCE`.
    model.subgraphs[0].operators.remove(0);
    let tensors = model.subgraphs.iter_mut().flat_map(|graph| &mut graph.tensors);
    for tensor in tensors.filter(|tensor| !tensor.scales.is_empty()) {
        tensor.type_code = INT16;
        tensor.set_grid(0.001, 0);
    }
    let (graph, x) = (&mut model.subgraphs[0], vec![0.0; 6]);
    for tensor in [graph.inputs[0], graph.outputs[0]] {
        graph.tensors[tensor].zero_points[0] = 300;
    }
    assert_eq!(output(&model, &[x, vec![0.0]]), [300.0; 6]);
}

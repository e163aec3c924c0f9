//! A layer with its tensors and its kernel, and the steps that run it.

use std::ops::Range;
use std::sync::Arc;

use rushlight_kernels::chain::{Kind, LayerRecord};

use super::{Labels, Layer, ValueId};

/// A layer's constants in the form that one kernel takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Packed {
    pub kind: Kind,
    /// The fields of its record that depend on the kernel.
    pub flags: u8,
    pub input_zero_point: i8,
    pub output: [i8; 3],
    pub detail: i32,
    /// The words before the weights.
    pub head: Vec<i32>,
    /// Other layers may share these.
    pub weights: Vec<i32>,
    /// For a kernel whose quickest sums have few bits: how many weights such a sum can take, or 0.
    pub segment: usize,
}

impl Packed {
    pub fn bytes(&self) -> usize {
        4 * (self.head.len() + self.weights.len())
    }

    /// The record of `layer`, without the places of its constants and tensors.
    pub fn record(&self, layer: &Layer) -> LayerRecord {
        let [rows, columns] = [layer.rows, layer.columns].map(|it| {
            [it.input, it.output, it.kernel, it.stride, it.dilation, it.padding].map(|it| it as u16)
        });
        let Self { kind, flags, input_zero_point, output, detail, .. } = *self;
        LayerRecord {
            kind: kind as u8,
            flags,
            input_zero_point,
            output,
            rows,
            columns,
            input_channels: layer.input_channels as u32,
            output_channels: layer.output_channels as u32,
            detail,
            ..bytemuck::Zeroable::zeroed()
        }
    }
}

/// A layer with its whole tensors. Only their bytes matter to it, not their shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LayerCall {
    pub layer: Layer,
    pub inputs: Vec<ValueId>,
    pub output: ValueId,
    /// The kernels that may run it, the likeliest first: none until they are chosen, and just one once its
    /// bands are known.
    pub kernels: Arc<[Arc<Packed>]>,
    pub labels: Labels,
}

/// The place of a layer among several that take turns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Turn {
    /// Tells one such group of layers from the others in a method.
    pub group: usize,
    /// The layer's number in the group.
    pub stage: usize,
    /// For each operand, the layer of the group that computes it.
    pub sources: Vec<Option<usize>>,
    /// Whether its output only ever lies in a line buffer.
    pub is_buffered: bool,
}

/// Some rows of a layer, with the tensors that hold just what they read and write.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub call: Arc<LayerCall>,
    pub rows: Range<usize>,
    pub inputs: Vec<ValueId>,
    /// A global pooling writes none before its last step.
    pub output: Option<ValueId>,
    pub scratch: Option<ValueId>,
    /// `None` if this one step is the whole layer, and has the call's own tensors.
    pub turn: Option<Arc<Turn>>,
}

impl Step {
    /// All of a layer at once.
    pub fn whole(layer: Layer, inputs: Vec<ValueId>, output: ValueId) -> Self {
        let rows = 0..layer.rows.output;
        let (kernels, labels) = Default::default();
        let call = Arc::new(LayerCall { layer, inputs: inputs.clone(), output, kernels, labels });
        Self { call, rows, inputs, output: Some(output), scratch: None, turn: None }
    }

    pub fn labelled(mut self, labels: Labels) -> Self {
        Arc::make_mut(&mut self.call).labels = labels;
        self
    }

    pub fn with_kernels(mut self, kernels: Arc<[Arc<Packed>]>) -> Self {
        Arc::make_mut(&mut self.call).kernels = kernels;
        self
    }

    pub fn layer(&self) -> &Layer {
        &self.call.layer
    }
}

//! Which of the user's modules an instruction comes from. Labels change no result.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The origin of a call, or of a layer of a chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// The module's path in the model, such as `features.0`. It may be empty.
    pub module: Arc<str>,
    /// The scale and the zero point of its result, if that is int8.
    pub quantization: Option<(f32, i32)>,
    /// For the low end of that scale and for the high end, whether the model itself limits the result
    /// there, as a ReLU6 does. An element at such an end has lost nothing.
    pub is_bounded: [bool; 2],
}

/// The labels of a chain by layer, or the one label of anything else as layer 0.
///
/// All compare as equal, so that they keep no pass from seeing two calls as the same.
#[derive(Clone, Debug, Default)]
pub(crate) struct Labels(pub Vec<(u16, Label)>);

impl PartialEq for Labels {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Labels {}

impl Hash for Labels {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Labels {
    /// The label of one layer, as that of a whole instruction.
    pub fn of_layer(&self, layer: usize) -> Self {
        let found = self.0.binary_search_by_key(&layer, |(number, _)| usize::from(*number));
        Self(Vec::from_iter(found.ok().map(|at| (0, self.0[at].1.clone()))))
    }

    /// Adds the label of a whole instruction as that of `layer`, which comes after all others.
    pub fn push(&mut self, layer: usize, whole: &Self) {
        self.0.extend(whole.0.first().map(|(_, label)| (layer as u16, label.clone())));
    }
}

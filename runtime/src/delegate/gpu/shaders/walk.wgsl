// Steps through up to four layouts at once. Negative strides wrap.

struct Axis {
    strides: vec4<u32>,
    size: u32,
}

alias Axes = array<Axis, 16>;

// The offsets of element `index`, counted in row-major order over `p.axes[first..end]`.
fn locate(index: u32, first: u32, end: u32) -> vec4<u32> {
    var rest = index;
    var offsets = vec4(0u);
    for (var axis = end - 1u; axis > first; axis--) {
        let outer = rest / p.axes[axis].size;
        offsets += (rest - outer * p.axes[axis].size) * p.axes[axis].strides;
        rest = outer;
    }
    return offsets + rest * p.axes[first].strides;
}

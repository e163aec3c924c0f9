// The fold of `reduce.wgsl` that finds a row's mean and variance in one reading. Sets of elements are
// joined by the pairwise update of Chan, Golub and LeVeque, in which no sums of squares cancel.
//
// The update works on distances from the row's first element, its origin, so a large mean costs the
// variance no digits. The mean comes from a plain sum, so an origin far from the others costs it none.

struct Partial {
    // The value. It ends as the mean.
    sum: f32,
    // Of the deviations from the set's own mean. It ends as the variance.
    squares: f32,
    // The mean distance from the origin, over `SCALE`.
    centre: f32,
    count: f32,
}

// Four distances between finite floats have a finite sum once they are divided by this.
const SCALE = 8.0f;
const NEUTRAL = Partial(0.0, 0.0, 0.0, 0.0);

fn sum_of(terms: vec4<f32>, inside: vec4<bool>) -> f32 {
    let kept = select(vec4(0.0), terms, inside);
    return (kept.x + kept.y) + (kept.z + kept.w);
}

fn of_elements(turns: Turns, origin: Number) -> Partial {
    let values = bitcast<vec4<f32>>(vec4(turns.elements[0], turns.elements[1], turns.elements[2], turns.elements[3]));
    let distances = values * (1.0 / SCALE) - real(origin) * (1.0 / SCALE);
    let count = sum_of(vec4(1.0), turns.inside);
    let centre = sum_of(distances, turns.inside) / max(count, 1.0);
    let deviations = (distances - centre) * SCALE;
    return Partial(sum_of(values, turns.inside), sum_of(deviations * deviations, turns.inside), centre, count);
}

fn combine(a: Partial, b: Partial) -> Partial {
    let count = a.count + b.count;
    let gap = b.centre - a.centre;
    let step = gap * (b.count / max(count, 1.0));
    // An empty set adds nothing, even where the gap's square overflows.
    let between = select(0.0, (SCALE * SCALE) * gap * step * a.count, min(a.count, b.count) > 0.0);
    return Partial(a.sum + b.sum, a.squares + b.squares + between, a.centre + step, count);
}

fn finish(a: Partial) -> Partial {
    let mean = divide(number(a.sum), number(a.count));
    return Partial(real(mean), real(divide(number(a.squares), p.divisor)), a.centre, a.count);
}

fn partial_at(offset: u32) -> Partial {
    let plane = p.split.rows * p.split.len;
    let others = vec3(companions[offset], companions[offset + plane], companions[offset + 2u * plane]);
    return Partial(real(element_at(offset)), real(others.x), real(others.y), real(others.z));
}

fn put_partial(index: u32, partial: Partial) {
    put_result(index, number(partial.sum));
    result_companions[index] = number(partial.squares);
    if p.split.parts > 1u {
        let plane = p.split.rows * p.split.parts;
        result_companions[index + plane] = number(partial.centre);
        result_companions[index + 2u * plane] = number(partial.count);
    }
}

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
    // The mean distance from the origin.
    centre: f32,
    count: f32,
    // The greatest magnitude among the elements, which tells whether all are finite.
    largest: Number,
}

const NEUTRAL = Partial(0.0, 0.0, 0.0, 0.0, 0u);

fn sum_of(terms: vec4<f32>, inside: vec4<bool>) -> f32 {
    let kept = select(vec4(0.0), terms, inside);
    return (kept.x + kept.y) + (kept.z + kept.w);
}

fn of_elements(turns: Turns, origin: Number) -> Partial {
    let four = vec4(turns.elements[0], turns.elements[1], turns.elements[2], turns.elements[3]);
    let values = bitcast<vec4<f32>>(four);
    let distances = values - real(origin);
    let count = sum_of(vec4(1.0), turns.inside);
    let centre = sum_of(distances, turns.inside) / max(count, 1.0);
    let deviations = distances - centre;
    let largest = max(max(magnitude(four.x), magnitude(four.y)), max(magnitude(four.z), magnitude(four.w)));
    return Partial(sum_of(values, turns.inside), sum_of(deviations * deviations, turns.inside), centre, count, largest);
}

fn combine(a: Partial, b: Partial) -> Partial {
    let count = a.count + b.count;
    let gap = b.centre - a.centre;
    let step = gap * (b.count / max(count, 1.0));
    // An empty set adds nothing, even where the gap's square overflows.
    let between = select(0.0, gap * step * a.count, min(a.count, b.count) > 0.0);
    return Partial(a.sum + b.sum, a.squares + b.squares + between, a.centre + step, count, max(a.largest, b.largest));
}

// Where finite elements lie so far apart that a step overflows, so does their variance. Whether the steps
// then give infinity or NaN depends on how the driver has rearranged them, so the elements' bits decide.
fn finish(a: Partial) -> Partial {
    let mean = divide(number(a.sum), number(a.count));
    let squares = select(min(magnitude(number(a.squares)), INFINITE), NOT_A_NUMBER, a.largest >= INFINITE);
    return Partial(real(mean), real(divide(squares, p.divisor)), a.centre, a.count, a.largest);
}

fn partial_at(offset: u32) -> Partial {
    let at = offset + vec4(0u, 1u, 2u, 3u) * p.split.rows * p.split.len;
    let others = vec4(companions[at.x], companions[at.y], companions[at.z], companions[at.w]);
    return Partial(real(element_at(offset)), real(others.x), real(others.y), real(others.z), others.w);
}

fn put_partial(index: u32, partial: Partial) {
    put_result(index, number(partial.sum));
    result_companions[index] = number(partial.squares);
    if p.split.parts > 1u {
        let plane = p.split.rows * p.split.parts;
        result_companions[index + plane] = number(partial.centre);
        result_companions[index + 2u * plane] = number(partial.count);
        result_companions[index + 3u * plane] = partial.largest;
    }
}

// A product that is too thin to fill a tile, with a team for each result.

alias Partial = f32;

fn combine(a: Partial, b: Partial) -> Partial {
    return a + b;
}

@compute @workgroup_size(GROUP)
fn thin(thread: Thread) {
    let seat = seat_of(thread.lane);
    let count = p.extent.batches * p.extent.rows * p.extent.columns;
    let wanted = group_index(thread) * teams_in_group() + seat.x;
    let index = min(wanted, count - 1u);
    let line = index / p.extent.columns;
    let place = vec3(line / p.extent.rows, line % p.extent.rows, index % p.extent.columns);
    let row = row_of(place.x, place.y);
    let column = column_of(place.x, place.z);

    let stride = step_of(team_size());
    var step = step_of(seat.y);
    var sums = vec2(0.0);
    for (var k = seat.y; k < p.extent.depth; k += 2u * team_size()) {
        let next = advance(step, stride);
        let has_next = k + team_size() < p.extent.depth;
        let a = vec2(left(row, step, true), left(row, next, has_next));
        let b = vec2(right(column, step, true), right(column, next, has_next));
        sums += select(a, vec2(0.0), vec2(is_gap(b.x), is_gap(b.y))) * b;
        step = advance(next, stride);
    }
    let sum = join(sums.x + sums.y, thread.lane);
    if seat.y == 0u && wanted < count {
        finish(place.x, place.y, place.z, sum);
    }
}

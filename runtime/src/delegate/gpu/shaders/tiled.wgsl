// A product by tiles. A group is `SIDE` by `SIDE` lanes, and each sums `ROWS` by `COLUMNS` results that
// lie `SIDE` apart. Both are 2 or 4; with 2, the other half of each vector is unused.

const SIDE: u32 = 16u;
// With this distance between two steps, lanes that store along the depth use different banks.
const PITCH: u32 = SIDE + 1u;

// `SIDE` steps of the depth, for each lane's rows and for each lane's columns.
var<workgroup> left_tile: array<vec4<f32>, SIDE * PITCH>;
var<workgroup> right_tile: array<vec4<f32>, SIDE * PITCH>;

// The step and the line of a tile that a lane fetches. Neighbouring lanes read neighbours in memory.
fn duty_of(lane: u32, is_along: u32) -> vec2<u32> {
    return select(vec2(lane / SIDE, lane % SIDE), vec2(lane % SIDE, lane / SIDE), is_along != 0u);
}

fn fetch_left(rows: vec4<u32>, step: Step, is_inside: bool) -> vec4<f32> {
    var values = vec4(left(rows.x, step, is_inside), left(rows.y, step, is_inside), 0.0, 0.0);
    if ROWS == 4u {
        values = vec4(values.xy, left(rows.z, step, is_inside), left(rows.w, step, is_inside));
    }
    return values;
}

fn fetch_right(columns: array<Column, 4>, step: Step, is_inside: bool) -> vec4<f32> {
    var values = vec4(right(columns[0], step, is_inside), right(columns[1], step, is_inside), 0.0, 0.0);
    if COLUMNS == 4u {
        values = vec4(values.xy, right(columns[2], step, is_inside), right(columns[3], step, is_inside));
    }
    return values;
}

fn finish_column(batch: u32, row: u32, column: u32, sums: vec4<f32>) {
    if column < p.extent.columns {
        for (var i = 0u; i < ROWS; i++) {
            if row + i * SIDE < p.extent.rows {
                finish(batch, row + i * SIDE, column, sums[i]);
            }
        }
    }
}

@compute @workgroup_size(GROUP)
fn tiled(thread: Thread) {
    let size = SIDE * vec2(ROWS, COLUMNS);
    let tiles = (vec2(p.extent.rows, p.extent.columns) + size - 1u) / size;
    let tile = group_index(thread);
    let batch = tile / tiles.y / tiles.x;
    if batch >= p.extent.batches {
        return;
    }
    let corner = vec2(tile / tiles.y % tiles.x, tile % tiles.y) * size;
    let apart = SIDE * vec4(0u, 1u, 2u, 3u);

    let left_duty = duty_of(thread.lane, p.extent.left_along);
    let right_duty = duty_of(thread.lane, p.extent.right_along);
    let r = min(corner.x + left_duty.y + apart, vec4(p.extent.rows - 1u));
    let c = min(corner.y + right_duty.y + apart, vec4(p.extent.columns - 1u));
    let rows = vec4(row_of(batch, r.x), row_of(batch, r.y), row_of(batch, r.z), row_of(batch, r.w));
    let columns = array(column_of(batch, c.x), column_of(batch, c.y), column_of(batch, c.z), column_of(batch, c.w));

    let down = thread.lane / SIDE;
    let across = thread.lane % SIDE;
    let stride = step_of(SIDE);
    var left_step = step_of(left_duty.x);
    var right_step = step_of(right_duty.x);
    var sums: mat4x4<f32>;
    for (var start = 0u; start < p.extent.depth; start += SIDE) {
        // Both are zero past the depth, so no infinity meets a zero there.
        let next_left = fetch_left(rows, left_step, start + left_duty.x < p.extent.depth);
        let next_right = fetch_right(columns, right_step, start + right_duty.x < p.extent.depth);
        left_step = advance(left_step, stride);
        right_step = advance(right_step, stride);
        workgroupBarrier();
        left_tile[left_duty.x * PITCH + left_duty.y] = next_left;
        right_tile[right_duty.x * PITCH + right_duty.y] = next_right;
        workgroupBarrier();
        for (var k = 0u; k < SIDE; k++) {
            let a = left_tile[k * PITCH + down];
            let b = right_tile[k * PITCH + across];
            sums += mat4x4(a * b.x, a * b.y, a * b.z, a * b.w);
        }
    }
    let own = corner + vec2(down, across);
    finish_column(batch, own.x, own.y, sums[0]);
    finish_column(batch, own.x, own.y + SIDE, sums[1]);
    if COLUMNS == 4u {
        finish_column(batch, own.x, own.y + 2u * SIDE, sums[2]);
        finish_column(batch, own.x, own.y + 3u * SIDE, sums[3]);
    }
}

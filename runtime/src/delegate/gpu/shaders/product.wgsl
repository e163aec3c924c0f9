// Batches of f32 matrix products, over the `left`, `right` and `finish` of another file.

struct Extent {
    batches: u32,
    rows: u32,
    columns: u32,
    depth: u32,
}

@group(0) @binding(1) var<storage> lefts: array<f32>;
@group(0) @binding(2) var<storage> rights: array<f32>;
@group(0) @binding(3) var<storage> biases: array<f32>;
@group(0) @binding(5) var<storage, read_write> results: array<f32>;

// A group is `SIDE` by `SIDE` threads, each with two rows and two columns of a tile. So a value
// that is fetched, which for a convolution takes several divisions, serves 32 products.
const SIDE: u32 = 16u;
const TILE: u32 = 2u * SIDE;

var<workgroup> left_tile: array<vec2<f32>, GROUP>;
var<workgroup> right_tile: array<vec2<f32>, GROUP>;

// A thread for each result: for products too thin to fill a tile.
@compute @workgroup_size(GROUP)
fn direct(thread: Thread) {
    let index = thread_index(thread);
    let column = index % p.extent.columns;
    let row = index / p.extent.columns % p.extent.rows;
    let batch = index / p.extent.columns / p.extent.rows;
    if batch >= p.extent.batches {
        return;
    }
    var sum = 0.0;
    for (var k = 0u; k < p.extent.depth; k++) {
        sum += left(batch, row, k) * right(batch, k, column);
    }
    finish(batch, row, column, sum);
}

@compute @workgroup_size(GROUP)
fn tiled(thread: Thread) {
    let tiles = (vec2(p.extent.rows, p.extent.columns) + TILE - 1u) / TILE;
    let tile = group_index(thread);
    let batch = tile / tiles.y / tiles.x;
    if batch >= p.extent.batches {
        return;
    }
    let down = thread.lane / SIDE;
    let across = thread.lane % SIDE;
    let rows = tile / tiles.y % tiles.x * TILE + down + vec2(0u, SIDE);
    let columns = tile % tiles.y * TILE + across + vec2(0u, SIDE);
    let row = min(rows, vec2(p.extent.rows - 1u));
    let column = min(columns, vec2(p.extent.columns - 1u));

    var sums = vec4(0.0);
    for (var start = 0u; start < p.extent.depth; start += SIDE) {
        let depth = min(SIDE, p.extent.depth - start);
        if across < depth {
            let k = start + across;
            left_tile[thread.lane] = vec2(left(batch, row.x, k), left(batch, row.y, k));
        }
        if down < depth {
            let k = start + down;
            right_tile[thread.lane] = vec2(right(batch, k, column.x), right(batch, k, column.y));
        }
        workgroupBarrier();
        for (var k = 0u; k < depth; k++) {
            sums += left_tile[down * SIDE + k].xxyy * right_tile[k * SIDE + across].xyxy;
        }
        workgroupBarrier();
    }
    for (var i = 0u; i < 4u; i++) {
        if rows[i / 2u] < p.extent.rows && columns[i % 2u] < p.extent.columns {
            finish(batch, rows[i / 2u], columns[i % 2u], sums[i]);
        }
    }
}

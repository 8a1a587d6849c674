//! Finds a square root by Newton's method.
//!
//!     wakeline run -- cargo run -p wakeline-markers --example markers

use wakeline_markers::{counter, mark, region, start, step, stop};

fn main() {
    stop();
    let mut root = {
        let _unrecorded = region("guess");
        1.0_f64
    };
    start();
    let _solving = region("solve");
    for _ in 0..3 {
        step();
        let _improving = region("improve");
        root = (root + 2.0 / root) / 2.0;
        counter("root", root);
    }
    mark("converged");
    println!("{root:.4}");
}

//! Measures whichever operator is installed on the test bed, through the public API alone.

mod directories;
mod disks;
mod footprint;
mod table;

use table::Table;

fn main() {
    let runs = std::env::var("RUNS").map_or(3, |text| text.parse().expect("RUNS should be a number"));
    let mut table = Table::default();
    for run in 1..=runs {
        eprintln!("Run {run} of {runs}");
        disks::reactions(&mut table);
        directories::claims(&mut table);
    }
    eprintln!("Once each");
    disks::crowded_node(&mut table);
    // Last, as it leaves the cluster full of PVs.
    footprint::idle_and_among_many(&mut table);
    print!("\n{table}");
}

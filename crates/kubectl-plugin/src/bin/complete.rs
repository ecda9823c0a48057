//! What kubectl's own completion runs, in any shell, to complete `kubectl local-storage`.

fn main() {
    print!("{}", kubectl_local_storage::complete(&Vec::from_iter(std::env::args().skip(1))));
}

//! What kubectl runs for `kubectl local-storage`.

use std::process::ExitCode;

use clap::Parser;
use kubectl_local_storage::{Cli, output, run};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Cli::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(&format!("error: {}", lso_api::text::error_chain(error.as_ref())));
            ExitCode::FAILURE
        }
    }
}

//! Logs as text or JSON, at a level that LocalVolumes can raise while we run.

use clap::ValueEnum;
use lso_api::LogLevel;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, reload};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Returns the function that changes the level. It never goes below `floor`.
pub fn start(format: Format, floor: LevelFilter) -> impl Fn(LogLevel) + Send + Sync {
    let (filter, handle) = reload::Layer::new(targets(LogLevel::Normal, floor));
    let output = fmt::layer().with_writer(std::io::stderr);
    let output = match format {
        Format::Text => output.boxed(),
        Format::Json => output.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(output).init();
    move |level| {
        // This fails only once the subscriber is gone, and then there is nowhere to say so.
        let _ = handle.reload(targets(level, floor));
    }
}

fn targets(level: LogLevel, floor: LevelFilter) -> Targets {
    let (ours, libraries) = match level {
        LogLevel::Normal => (floor, LevelFilter::WARN),
        LogLevel::Debug => (floor.max(LevelFilter::DEBUG), LevelFilter::WARN),
        LogLevel::Trace => (LevelFilter::TRACE, LevelFilter::WARN),
        LogLevel::TraceAll => (LevelFilter::TRACE, LevelFilter::DEBUG),
    };
    // kube logs each failed request, which we log again with what it was for.
    let kube = if level == LogLevel::TraceAll { libraries } else { LevelFilter::OFF };
    let own_crates = [("lso_", ours), ("local_storage_operator", ours)];
    Targets::new().with_targets(own_crates).with_target("kube_", kube).with_default(libraries)
}

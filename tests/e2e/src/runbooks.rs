//! Runs the manual's runbooks as they are written.

use crate::{OPERATOR_NAMESPACE, Scenario};

const RUNBOOKS: &str = include_str!("../../../docs/runbooks.md");

impl Scenario {
    /// Runs a shell block of a runbook, counted from 1, and returns its output. `NAMESPACE` is the scenario's.
    #[track_caller]
    pub fn run_runbook(&self, title: &str, block: usize, variables: &[(&str, &str)]) -> String {
        let section = RUNBOOKS.split("\n## ").find(|section| section.starts_with(title)).expect(title);
        let script = section.split("```sh\n").nth(block).and_then(|rest| rest.split("```").next()).expect("the block");
        let variables = [variables, &[("OPERATOR", OPERATOR_NAMESPACE), ("NAMESPACE", self.name())]].concat();
        let set = String::from_iter(variables.iter().map(|(name, value)| format!("{name}='{value}'\n")));
        // A step that hangs fails the scenario.
        let arguments = ["timeout", "240", "sh", "-euc", &format!("{set}{script}")];
        self.with_plugin(&arguments, "").unwrap_or_else(|error| panic!("{script}{error}"))
    }
}

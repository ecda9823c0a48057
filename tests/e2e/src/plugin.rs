//! `kubectl local-storage`, through the real kubectl.

use std::io::Write;
use std::process::Stdio;

use crate::{OPERATOR_NAMESPACE, Scenario};

impl Scenario {
    /// Runs the plugin with this standard input. Gives its standard output, or on failure its standard error.
    ///
    /// It is told the namespace, as other scenarios start operators of their own.
    #[track_caller]
    pub fn plugin(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let namespace: &[&str] = if arguments.contains(&"-n") { &[] } else { &["-n", OPERATOR_NAMESPACE] };
        self.kubectl_with_plugin(&[&["local-storage"], arguments, namespace].concat(), input)
    }

    #[track_caller]
    pub fn kubectl_with_plugin(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        self.with_plugin(&[&["kubectl"], arguments].concat(), input)
    }

    /// Runs a command that finds kubectl and the plugin on its `PATH`.
    #[track_caller]
    pub(crate) fn with_plugin(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        // `make` builds the plugin into the directory above this test's own.
        let test = std::env::current_exe().expect("the test's path");
        let built = test.ancestors().nth(2).expect("the target directory");
        let mut shell = self.cluster.control().network_command("sh").expect("the control host");
        shell.args(["-c", r#"PATH=$0:$PATH exec "$@""#]).arg(built).args(arguments);
        let mut child =
            shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("kubectl");
        // A command that fails early does not read it.
        child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output().expect("kubectl's output");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}

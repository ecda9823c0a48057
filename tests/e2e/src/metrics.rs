//! Reading metrics.

use crate::{Fields, Kind, OPERATORS, Scenario, eventually};

impl Scenario {
    /// The series of all pods behind a Service, found as Prometheus finds them.
    pub fn scrape(&self, service: &str) -> Result<Vec<String>, String> {
        let slices = Kind::new("discovery.k8s.io/v1", "EndpointSlice", OPERATORS);
        let mut series = Vec::new();
        for slice in self.list(slices, &format!("kubernetes.io/service-name={service}")) {
            for endpoint in slice["endpoints"].items() {
                let url = format!("http://{}:{}/metrics", endpoint["addresses"][0].text(), slice["ports"][0]["port"]);
                let page =
                    self.cluster.control().sh(&format!("curl --fail --silent --noproxy '*' --max-time 10 {url}"));
                series.extend(page.map_err(|error| error.to_string())?.lines().map(str::to_owned));
            }
        }
        Ok(series)
    }

    #[track_caller]
    pub fn await_series(&self, service: &str, what: &str, holds: impl Fn(&[String]) -> bool) {
        eventually(what, || {
            self.scrape(service).and_then(|series| if holds(&series) { Ok(()) } else { Err(series.join("\n")) })
        });
    }
}

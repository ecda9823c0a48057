//! What the driver says of itself, to the kubelet and to any other caller.

use std::sync::atomic::Ordering;

use lso_api::pool::DRIVER;
use tonic::{Request, Response};

use super::csi::identity_server::Identity;
use super::csi::plugin_capabilities::Entry;
use super::csi::{Empty, Feature, PluginCapabilities, PluginInfo};
use super::registration::registration_server::Registration;
use super::{Answer, Driver, registration};

const CONTROLLER_SERVICE: i32 = 1;
const ACCESSIBILITY_CONSTRAINTS: i32 = 2;
const ONLINE_EXPANSION: i32 = 1;

#[tonic::async_trait]
impl Identity for Driver {
    async fn get_plugin_info(&self, _: Request<Empty>) -> Answer<PluginInfo> {
        Ok(Response::new(PluginInfo { name: DRIVER.to_owned(), vendor_version: env!("CARGO_PKG_VERSION").to_owned() }))
    }

    async fn get_plugin_capabilities(&self, _: Request<Empty>) -> Answer<PluginCapabilities> {
        let service = |number| Entry { service: Some(Feature { number }), volume_expansion: None };
        let expansion = Entry { service: None, volume_expansion: Some(Feature { number: ONLINE_EXPANSION }) };
        let entries = vec![service(CONTROLLER_SERVICE), service(ACCESSIBILITY_CONSTRAINTS), expansion];
        Ok(Response::new(PluginCapabilities { entries }))
    }

    async fn probe(&self, _: Request<Empty>) -> Answer<Empty> {
        Ok(Response::new(Empty {}))
    }
}

#[tonic::async_trait]
impl Registration for Driver {
    async fn get_info(&self, _: Request<registration::Empty>) -> Answer<registration::PluginInfo> {
        Ok(Response::new(registration::PluginInfo {
            r#type: "CSIPlugin".to_owned(),
            name: DRIVER.to_owned(),
            endpoint: self.endpoint.display().to_string(),
            supported_versions: vec!["1.0.0".to_owned()],
        }))
    }

    async fn notify_registration_status(
        &self,
        request: Request<registration::RegistrationStatus>,
    ) -> Answer<registration::Empty> {
        let status = request.into_inner();
        if !status.plugin_registered {
            tracing::warn!(error = status.error, "the kubelet has refused the driver, and will ask again");
        }
        self.is_registered.store(status.plugin_registered, Ordering::Relaxed);
        self.wake.notify_one();
        Ok(Response::new(registration::Empty {}))
    }
}

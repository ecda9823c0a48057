//! A blocking client that speaks JSON values.

use std::path::Path;
use std::time::Duration;

use kube::api::{ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{GroupVersionKind, Request, Resource};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{Fields, Kind, Scope, eventually, merged};

pub struct Api {
    runtime: Runtime,
    client: Client,
    namespace: String,
}

/// Why a request failed. The code is 0 if the API server did not answer.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> String {
        refusal.message
    }
}

impl Api {
    /// A client with the kubeconfig's credentials, or with a service account's `token` in their place.
    pub(crate) fn connect(kubeconfig: &Path, namespace: &str, token: Option<&str>) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let client = runtime.block_on(async {
            let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("the test bed's kubeconfig");
            let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
            let mut config = config.expect("a client's settings");
            config.read_timeout = Some(Duration::from_secs(90));
            config.auth_info.token = token.map(Into::into).or(config.auth_info.token);
            Client::try_from(config).expect("a client")
        });
        Self { runtime, client, namespace: namespace.to_owned() }
    }

    fn collection(&self, kind: Kind) -> Request {
        let (group, version) = kind.api_version.split_once('/').unwrap_or(("", kind.api_version));
        let namespace = match kind.scope {
            Scope::Cluster => None,
            Scope::Scenario => Some(self.namespace.as_str()),
            Scope::Namespace(name) => Some(name),
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind.name));
        Request::new(DynamicObject::url_path(&resource, namespace))
    }

    fn send(&self, kind: Kind, call: Call) -> Result<Value, Refusal> {
        let collection = self.collection(kind);
        let typed = |object: &Value| merged(json!({"apiVersion": kind.api_version, "kind": kind.name}), object.clone());
        let request = match call {
            Call::Get(name) => collection.get(name, &GetParams::default()),
            Call::List(selection) => collection.list(selection),
            Call::Create(object) => collection.create(&PostParams::default(), typed(object).to_string().into()),
            Call::DryRun(object) => {
                let options = PostParams { dry_run: true, ..PostParams::default() };
                collection.create(&options, typed(object).to_string().into()).map(|mut request| {
                    *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse().expect("a URI");
                    request
                })
            }
            Call::Apply(object) => {
                collection.patch(object.name(), &PatchParams::apply("scenario").force(), &Patch::Apply(typed(object)))
            }
            Call::Patch(name, changes) => collection.patch(name, &PatchParams::default(), &Patch::Merge(changes)),
            Call::PatchStatus(name, status) => {
                let patch = Patch::Merge(json!({"status": status}));
                collection.patch_subresource("status", name, &PatchParams::default(), &patch)
            }
            Call::Delete(name, options) => collection.delete(name, options),
        };
        let reply = self.runtime.block_on(self.client.request(request.expect("a well-formed request")));
        reply.map(tidy).map_err(|error| match error {
            kube::Error::Api(status) => Refusal { code: status.code, message: status.message },
            other => Refusal { code: 0, message: format!("{other:?}") },
        })
    }

    /// `None` if there is no such object.
    pub fn try_get(&self, kind: Kind, name: &str) -> Result<Option<Value>, Refusal> {
        unless_absent(self.send(kind, Call::Get(name)))
    }

    /// The objects that a label selector picks; all, if it is empty.
    pub fn try_list(&self, kind: Kind, labels: &str) -> Result<Vec<Value>, Refusal> {
        self.select(kind, &ListParams::default().labels(labels))
    }

    pub(crate) fn select(&self, kind: Kind, selection: &ListParams) -> Result<Vec<Value>, Refusal> {
        Ok(self.send(kind, Call::List(selection))?["items"].items().iter().cloned().map(tidy).collect())
    }

    pub fn try_create(&self, kind: Kind, object: Value) -> Result<Value, Refusal> {
        self.send(kind, Call::Create(&object))
    }

    pub fn try_patch(&self, kind: Kind, name: &str, changes: Value) -> Result<Value, Refusal> {
        self.send(kind, Call::Patch(name, &changes))
    }

    pub fn try_patch_status(&self, kind: Kind, name: &str, status: Value) -> Result<Value, Refusal> {
        self.send(kind, Call::PatchStatus(name, &status))
    }

    /// Asks for a deletion and does not wait. An absent object is no error.
    pub fn try_delete(&self, kind: Kind, name: &str, options: &DeleteParams) -> Result<(), Refusal> {
        unless_absent(self.send(kind, Call::Delete(name, options))).map(drop)
    }

    /// What the API server would say to a plain `kubectl apply` of a new object.
    pub fn dry_run(&self, kind: Kind, object: Value) -> Result<Value, Refusal> {
        self.send(kind, Call::DryRun(&object))
    }

    #[track_caller]
    pub fn find(&self, kind: Kind, name: &str) -> Option<Value> {
        self.try_get(kind, name).expect("reading an object")
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.send(kind, Call::Get(name)).expect("reading an object")
    }

    #[track_caller]
    pub fn list(&self, kind: Kind, labels: &str) -> Vec<Value> {
        self.try_list(kind, labels).expect("listing objects")
    }

    /// Creates an object as a controller that knows no server-side apply would. `kind` fills in the type.
    #[track_caller]
    pub fn create(&self, kind: Kind, object: Value) -> Value {
        self.try_create(kind, object).expect("creating an object")
    }

    /// Server-side apply. `kind` fills in the type.
    #[track_caller]
    pub fn apply(&self, kind: Kind, object: Value) -> Value {
        self.send(kind, Call::Apply(&object)).expect("applying an object")
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, changes: Value) -> Value {
        self.try_patch(kind, name, changes).expect("patching an object")
    }

    #[track_caller]
    pub fn patch_status(&self, kind: Kind, name: &str, status: Value) -> Value {
        self.try_patch_status(kind, name, status).expect("patching a status")
    }

    /// Does not wait.
    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        self.try_delete(kind, name, &DeleteParams::background()).expect("deleting an object");
    }

    /// Does not wait for a pod's kubelet to say that it has ended.
    #[track_caller]
    pub fn delete_at_once(&self, kind: Kind, name: &str) {
        self.try_delete(kind, name, &DeleteParams::default().grace_period(0)).expect("deleting an object");
    }

    /// Does not wait.
    #[track_caller]
    pub fn delete_all(&self, kind: Kind) {
        self.list(kind, "").iter().for_each(|object| self.delete(kind, object.name()));
    }

    /// Deletes an object, and waits until it is gone.
    #[track_caller]
    pub fn remove(&self, kind: Kind, name: &str) {
        self.delete(kind, name);
        self.await_gone(kind, name);
    }

    /// Deletes an object past its finalizers, as an impatient admin does.
    #[track_caller]
    pub fn force_delete(&self, kind: Kind, name: &str) {
        self.delete(kind, name);
        let stripped = self.try_patch(kind, name, json!({"metadata": {"finalizers": null}}));
        unless_absent(stripped).expect("removing finalizers");
    }

    /// Waits until the object exists and `holds`, and returns it.
    #[track_caller]
    pub fn await_object(&self, kind: Kind, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {name} {what}", kind.name), || {
            let object = self.send(kind, Call::Get(name))?;
            if holds(&object) { Ok(object) } else { Err(format!("{object:#}")) }
        })
    }

    #[track_caller]
    pub fn await_gone(&self, kind: Kind, name: &str) {
        eventually(&format!("{} {name} to go", kind.name), || {
            self.try_get(kind, name)?.map_or(Ok(()), |object| Err(format!("{object:#}")))
        });
    }

    /// Waits until a label selector picks nothing.
    #[track_caller]
    pub fn await_none(&self, kind: Kind, labels: &str) {
        self.await_list(kind, labels, &format!("every {} with {labels:?} to go", kind.name), <[Value]>::is_empty);
    }

    /// Waits until the objects that a label selector picks are as `holds` wants, and returns them.
    #[track_caller]
    pub fn await_list(&self, kind: Kind, labels: &str, what: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually(what, || {
            let objects = self.try_list(kind, labels)?;
            let brief = |object: &Value| format!("{} {}", object.name(), object.phase());
            if holds(&objects) {
                Ok(objects)
            } else {
                Err(format!("{:?}", objects.iter().map(brief).collect::<Vec<_>>()))
            }
        })
    }
}

enum Call<'a> {
    Get(&'a str),
    List(&'a ListParams),
    Create(&'a Value),
    DryRun(&'a Value),
    Apply(&'a Value),
    Patch(&'a str, &'a Value),
    PatchStatus(&'a str, &'a Value),
    Delete(&'a str, &'a DeleteParams),
}

fn unless_absent(reply: Result<Value, Refusal>) -> Result<Option<Value>, Refusal> {
    match reply {
        Err(refusal) if refusal.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

/// Drops what would bury the rest in a failure's message.
fn tidy(mut object: Value) -> Value {
    object.get_mut("metadata").and_then(Value::as_object_mut).and_then(|metadata| metadata.remove("managedFields"));
    object
}

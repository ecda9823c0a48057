locals {
  chart = "${path.module}/../helm/local-storage-operator"

  preset = var.platform == null ? [] : [file("${local.chart}/presets/${var.platform}.yaml")]

  switches = {
    image       = { registry = var.image_registry, tag = var.image_tag }
    monitoring  = { enabled = var.monitoring }
    directories = { enabled = var.local_path, storageClass = { default = var.local_path_is_default } }
    pools       = var.pools
  }
}

resource "helm_release" "operator" {
  name      = "local-storage-operator"
  chart     = local.chart
  namespace = var.namespace
  values    = concat(local.preset, [yamlencode(local.switches), yamlencode(var.values)])

  # Not a resource of its own: destroying the namespace would take the agents from volumes that are in use.
  create_namespace = true
}

# The agents are privileged and mount host paths.
resource "kubernetes_labels" "namespace" {
  api_version = "v1"
  kind        = "Namespace"

  metadata {
    name = helm_release.operator.namespace
  }

  labels = merge(
    { for mode in ["audit", "enforce", "warn"] : "pod-security.kubernetes.io/${mode}" => "privileged" },
    var.platform == "openshift" && var.monitoring ? { "openshift.io/cluster-monitoring" = "true" } : {},
  )
}

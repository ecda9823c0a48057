output "namespace" {
  description = "Where LocalVolumeSets and LocalVolumes go. Refer to it, and they are made after the operator."
  value       = kubernetes_labels.namespace.metadata[0].name
}

output "local_path_storage_class" {
  description = "The StorageClass of directory volumes, or null."
  value       = var.local_path ? try(var.values.directories.storageClass.name, "local-path") : null
}

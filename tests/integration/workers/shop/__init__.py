"""A user's project. Tests copy it to a folder of its own, where its modules are plainly `tasks` and `models`."""

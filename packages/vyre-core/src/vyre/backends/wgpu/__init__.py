"""Vulkan, Metal, D3D12 and OpenGL devices, through wgpu."""

"""swm_ray"""

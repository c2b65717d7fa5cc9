"""The interpolation check: can a probe read the angle from frames that were turned and turned back?"""

"""Frameworks as hosts: installed, in a wheel, in a snapshot or in the catalog."""

"""The two exact arithmetics, and the test that a device's matrix products are exact."""

"""The built-in steps for `augment=` and `transform=`."""

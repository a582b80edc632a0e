"""`surface@1` and `field@2`: normal answers, and outliers that are found by counting."""

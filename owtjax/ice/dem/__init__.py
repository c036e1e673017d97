"""The discrete element model (DEM): close-packed spheres, joined by breakable bonds, that drift against a pile.

The monopile paper's equations are here:

    1 to 3, a bond's stresses                 bonds.compute_bond_stresses
    4 and 5, the failure criterion            bonds.compute_shear_limit, bonds.compute_bond_integrity
    6 and 7, Määttänen's crushing strength    ice.strength, applied in crushing.step_face_contacts

Start reading at `model`, which builds a `sheet` of spheres. `packing` holds their time step.
"""

<!-- The table, and the shapes with which its things collide. The arm stands at the origin and faces +x. -->
<mujoco>
  <option timestep="0.0033333333333" integrator="implicitfast" cone="elliptic" impratio="10" tolerance="1e-6">
    <flag multiccd="enable"/>
  </option>
  <statistic extent="1" center="0.2 0 0"/>
  <visual>
    <global offwidth="320" offheight="240"/>
    <quality shadowsize="512" offsamples="0" numslices="10" numstacks="1" numquads="1"/>
    <map znear="0.01" zfar="4" shadowclip="0.4"/>
    <headlight specular="0 0 0"/>
  </visual>
  <default>
    <default class="look">
      <geom contype="0" conaffinity="0" group="0" mass="0"/>
    </default>
    <default class="contact">
      <geom solref="0.008 1" solimp="0.97 0.995 0.001" friction="0.6 0.003 0.0005"/>
      <!-- The arm touches everything but itself. -->
      <default class="arm">
        <geom contype="0" conaffinity="1" condim="4" friction="0.9 0.005 0.0005"/>
      </default>
      <default class="hidden">
        <geom group="3" density="500"/>
        <default class="rolling">
          <geom condim="6"/>
        </default>
      </default>
    </default>
  </default>
  <asset>
    <material name="plastic" rgba="0.93 0.93 0.9 1" specular="0.1"/>
    <material name="servo" rgba="0.1 0.1 0.11 1" specular="0.3"/>
  </asset>
  <worldbody>
    <light name="lamp" directional="true" specular="0.3 0.3 0.3"/>
    <camera name="scene" pos="0.56 0.03 0.42" xyaxes="0 1 0 -0.755 0 0.655" fovy="47"/>
    <geom name="table" class="contact" type="plane" size="1.5 1.5 1"/>
    <body name="bowl">
      <freejoint/>
      <geom class="hidden" type="cylinder" size="0.046 0.003" pos="0 0 0.003" mass="0.15"/>
      <replicate count="12" euler="0 0 0.5235988">
        <geom class="hidden" type="box" size="0.002 0.017 0.0225" pos="0.0585 0 0.023" euler="0 0.58 0" mass="0.008"/>
      </replicate>
    </body>
    <body name="banana">
      <freejoint/>
      <geom class="rolling" type="capsule" size="0.013" fromto="-0.016 0 0 0.016 0 0"/>
      <geom class="rolling" type="capsule" size="0.011" fromto="0.018 0.001 0 0.042 0.012 0"/>
      <geom class="rolling" type="capsule" size="0.011" fromto="-0.018 0.001 0 -0.042 0.012 0"/>
    </body>
    <body name="apple">
      <freejoint/>
      <geom class="rolling" type="sphere" size="0.022" friction="0.6 0.003 0.002"/>
    </body>
    <body name="blue block">
      <freejoint/>
      <geom name="blue block" class="hidden" group="0" type="box" size="0.015 0.015 0.015"/>
    </body>
    <body name="carrot">
      <freejoint/>
      <geom class="rolling" type="capsule" size="0.012" fromto="-0.026 0 0 0.022 0 0" friction="0.6 0.003 0.001"/>
    </body>
    <body name="tennis ball">
      <freejoint/>
      <geom class="rolling" type="sphere" size="0.023"/>
    </body>
    <body name="marker">
      <freejoint/>
      <geom class="rolling" type="capsule" size="0.008" fromto="-0.042 0 0 0.042 0 0"/>
    </body>
    <body name="sponge">
      <freejoint/>
      <geom name="sponge" class="hidden" group="0" type="box" size="0.03 0.02 0.009" density="250"/>
      <geom class="look" type="box" size="0.03 0.02 0.002" pos="0 0 0.011" rgba="0.12 0.42 0.25 1"/>
    </body>
  </worldbody>
</mujoco>
